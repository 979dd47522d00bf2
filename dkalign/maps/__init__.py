"""The papers' maps: KOT and KWC, CORAL and GMCV."""
