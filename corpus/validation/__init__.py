"""Takes an export to embeddings, scores and calibrated likelihood ratios, and reports how good they are."""
