"""The pipeline for the NTIRE light field super-resolution challenge."""
