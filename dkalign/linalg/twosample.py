"""Compare a batch with a reference, and find how far apart chance alone would put them."""

import numpy as np

from dkalign.linalg.arrays import Array


def shuffled_splits(total: int, size: int, count: int, generator: np.random.Generator) -> Array:
    """A mask of the last `size` of `total` rows, then `count` masks of `size` random rows."""
    masks = np.zeros((1 + count, total), bool)
    masks[0, total - size :] = True
    for mask in masks[1:]:
        mask[generator.choice(total, size, replace=False, shuffle=False)] = True
    return masks


def split_means(values: Array, masks: Array) -> tuple[Array, Array]:
    """Column means of the rows inside each mask, and of those outside it."""
    size = masks[0].sum()
    inside = masks.astype(values.dtype) @ values
    return inside / size, (values.sum(axis=0) - inside) / (len(values) - size)


def split_distances(features: Array, masks: Array, leading: int) -> Array:
    """The Bures-Wasserstein distance between the two sides of each mask.

    d² = |m₁ - m₂|² + tr C₁ + tr C₂ - 2 tr (C₁ C₂)^½. The means use every column. The covariances
    use the `leading` ones, because their noise grows with the square of the width.
    """
    features = features - features.mean(axis=0)
    top = features[:, :leading]
    width = top.shape[1]
    products = (top[:, :, None] * top[:, None, :]).reshape(len(top), -1)
    means = split_means(features, masks)
    inside, outside = (
        second.reshape(-1, width, width) - mean[:, :width, None] * mean[:, None, :width]
        for mean, second in zip(means, split_means(products, masks), strict=True)
    )
    values, vectors = np.linalg.eigh(outside)
    root = vectors * np.sqrt(values.clip(0))[:, None, :]
    overlap = np.sqrt(np.linalg.eigvalsh(root.mT @ inside @ root).clip(0)).sum(axis=1)
    spread = np.trace(inside + outside, axis1=1, axis2=2) - 2 * overlap
    return np.sqrt(np.square(means[0] - means[1]).sum(axis=1) + spread.clip(0))
