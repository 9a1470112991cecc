"""The arithmetic of testing each feature by itself: kinship, whitening, the views' scores, null draws and loci."""
