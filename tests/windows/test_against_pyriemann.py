"""The covariance features and the channel map are the field's own."""

import numpy as np
import pytest
from recordings import CHANNELS, LENGTH, person

from dkalign.core.domains.maps import Moves
from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.data.windows.families import SHRINKAGE, Covariances, Tile, taper
from dkalign.linalg.tangent import to_tangent
from dkalign.selection.channels import ChannelMap, ChannelMoves, WindowLayout
from dkalign.selection.frames import mixed

estimation = pytest.importorskip("pyriemann.estimation")
geometry = pytest.importorskip("pyriemann.geometry")
transfer = pytest.importorskip("pyriemann.transfer")


def test_the_features_are_tangent_vectors_of_shrunk_band_covariances():
    X = person(1)[0][:, :, : LENGTH - 1]  # At an odd length, all frequencies weigh the same.
    family = Covariances.of(tile := Tile.of(X), 3)
    spectrum = np.fft.rfft((X - X.mean(axis=2, keepdims=True)) * taper(LENGTH - 1))
    for band, whitener in enumerate(family.whiteners):
        passed = np.isin(np.arange(16), 1 + 5 * band + np.arange(5))
        filtered = np.fft.irfft(spectrum * passed, LENGTH - 1) * np.sqrt((LENGTH - 1) / 10)
        found = estimation.Covariances("scm").transform(whitener @ filtered)
        shrunk = estimation.Shrinkage(SHRINKAGE).transform(found)
        expected = geometry.tangentspace.tangent_space(shrunk, np.eye(CHANNELS))
        np.testing.assert_allclose(family(tile)[:, band], expected, atol=1e-4)


@pytest.fixture
def viewed():
    """Two people's covariances, and a view of their features."""
    own, reference = (estimation.Covariances("scm").transform(person(e)[0]) for e in (1, 2))
    origin, factor = np.random.default_rng(0).uniform(0.5, 2, (2, 6))
    return own, reference, ChannelMap.viewing(ColumnMap(origin, factor), WindowLayout((6,), 3))


def test_the_channel_map_recentres_as_pyriemann_does(viewed):
    own, reference, view = viewed
    _, labels = transfer.encode_domains(own, np.zeros(len(own)), np.full(len(own), "own"))
    centred = transfer.TLCenter("own", metric="logeuclid").fit_transform(own, labels)
    root = geometry.base.sqrtm(geometry.mean.mean_logeuclid(reference))
    expected = view(geometry.tangentspace.tangent_space(root @ centred @ root, np.eye(CHANNELS)))

    rows, pool = view(to_tangent(own)), view(to_tangent(reference)).mean(axis=0)
    plain = Moves(np.array([4, 7]), np.zeros((2, 6)), np.ones((2, 6)))
    moves = ChannelMoves.before(plain, view.covariances, np.array([pool, rows.mean(axis=0)]), pool)
    np.testing.assert_allclose(moves(rows, np.full(len(rows), 7)), expected, atol=1e-8)
    np.testing.assert_allclose(moves(rows, np.full(len(rows), 4)), rows, atol=1e-8)


def test_a_mean_of_maps_gives_the_mean_of_their_rows(viewed):
    own, reference, view = viewed
    rows, pool = view(to_tangent(own)), view(to_tangent(reference)).mean(axis=0)
    mixing = view.covariances.mixing(rows.mean(axis=0), pool)
    maps = [
        ChannelMap(np.full(6, 0.3), np.linspace(0.5, 2, 6), covariances=view.covariances),
        ChannelMap(np.zeros(6), np.ones(6), covariances=view.covariances, mixing=mixing),
    ]
    expected = 0.3 * maps[0](rows) + 0.7 * maps[1](rows)
    np.testing.assert_allclose(mixed(maps, np.array([0.3, 0.7]))(rows), expected, atol=1e-10)
