"""Learning to label heads: reading label maps, and drawing scans from them."""
