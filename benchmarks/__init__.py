"""Developers' measurements that `lfsr bench` does not cover. They are not installed."""
