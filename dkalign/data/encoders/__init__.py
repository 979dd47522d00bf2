"""Pretrained encoders of text and pictures. torch is imported only when one is loaded."""
