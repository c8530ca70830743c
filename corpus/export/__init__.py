"""Plans a request against the corpus, writes its export, and keeps account of what left."""
