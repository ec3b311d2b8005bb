"""The GTF paper's ablation studies, rerun under one budget."""
