"""A site's features and views. Scenes with local voids are in test_scene.py, which compiles their solve."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.transform import ProjectiveTransform, warp

from thermojax.dam.scenes import SITE, Site, simulate_scene
from thermojax.dam.simulate.site import FEATURES
from thermojax.errors import InputError

SMALL = {"shape": (96, 120), "pixel_size": 0.03}


@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_changes_the_frame_where_its_mask_says(name):
    plain, scene = (
        simulate_scene(None, "13:00", 1, kind="sound", clutter=Site(tilt=30, **{name: chance}), **SMALL)
        for chance in (0, 1)
    )
    change, mask = abs(scene.thermogram.temperature - plain.thermogram.temperature), scene.features[name]
    assert list(scene.features) == [name] and not plain.features
    assert change[ndimage.distance_transform_edt(~mask) > 12].max() < 0.1 * np.median(change[mask])
    assert scene.wall[mask].all() == (name in ("joints", "shadows", "seepage")) == scene.wall[mask].any()


def test_there_is_no_shadow_at_night():
    scene = simulate_scene(None, "01:00", kind="sound", clutter=Site(shadows=1), **SMALL)
    assert not scene.features and np.ptp(scene.thermogram.temperature) < 1e-4


def test_the_walls_texture_drifts_as_the_views_say():
    site = Site(texture=1, texture_size=0.1, tilt=30, drift=0.3)
    scene = simulate_scene(None, ["13:00", "14:00"], kind="sound", clutter=site, **SMALL)
    first, second = (
        frame.temperature - sound for frame, sound in zip(scene.series(), scene.sound, strict=True)
    )
    back = warp(second, np.linalg.solve(scene.views[1], scene.views[0]), cval=np.nan, clip=False)
    assert np.nanstd(back - first) < 0.05 < 0.5 < np.std(second - first)


def test_global_hollowing_has_the_area_of_the_oblique_view_less_the_sky():
    open_, under_sky = (
        simulate_scene(kind="global", clutter=Site(tilt=45, sky=sky), **SMALL) for sky in (0, 1)
    )
    x, y = ProjectiveTransform(open_.views[0])(np.array([[0, 0], [120, 0], [120, 96], [0, 96]]) - 0.5).T
    assert open_.voids[0].area == pytest.approx(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2, rel=1e-3)
    np.testing.assert_array_equal(under_sky.mask, ~under_sky.features["sky"])


def test_a_site_is_checked_and_belongs_to_its_scene():
    with pytest.raises(InputError, match="tilt must be between 0 and 45"):
        SITE.replace(tilt=60)
    with pytest.raises(InputError, match="drawn with its scene"):
        simulate_scene(kind="sound", **SMALL).observe(clutter=SITE)
