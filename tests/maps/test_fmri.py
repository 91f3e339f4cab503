"""Spatial ICA of one run and of a group."""

import tracemalloc

import nibabel
import numpy as np
import pytest
from scipy import ndimage, stats

import unmix
from benchmarks.map_data import HEAD, as_run, correlations, make_networks, make_small_run
from unmix import GroupICA
from unmix.fmri import regress_out
from unmix.fmri._masking import find_mask
from unmix.fmri._preparation import slow_drifts, standardized
from unmix.io import Volumes

NETWORKS = make_networks(HEAD, 3, np.random.default_rng(1), width=1.3, n_blobs=2)


@pytest.fixture(scope="module")
def subjects():
    return [make_small_run(NETWORKS, seed, 60 + seed) for seed in range(4)]


def values_of(image):
    return np.asarray(image.dataobj)


def test_preparation_equals_its_naive_twin(subjects):
    run, mask = as_run(values_of(subjects[0][0])), HEAD & (np.indices(HEAD.shape)[0] > 4)
    run.affine[2, 2] = 5
    drifts = slow_drifts(60, 2.0, 0.01)
    deviations = [*(6 / np.sqrt(8 * np.log(2)) / np.array([3, 3, 5])), 0]
    Y = ndimage.gaussian_filter(values_of(run) * mask[..., None].astype(float), deviations, mode="constant")[
        mask
    ].T
    Y = stats.zscore(Y - drifts.T @ np.linalg.lstsq(drifts.T, Y)[0])
    found, mean_image = standardized(Volumes.open(run), mask, 6, drifts)
    assert len(drifts) == 3
    np.testing.assert_allclose(found, Y, atol=1e-3)
    np.testing.assert_allclose(mean_image, values_of(run).mean(axis=3), rtol=1e-5)


def test_one_run_gives_its_networks_pointing_up(subjects):
    run, courses = subjects[0]
    model = GroupICA().fit(run)
    assert np.mean(model.mask_ != HEAD) < 0.01 and 3 <= model.n_components_ < 15
    r = correlations(NETWORKS[model.mask_], model.z_maps_.T)
    assert r.max(axis=1).min() > 0.8
    assert correlations(courses, model.timecourses_)[range(3), r.argmax(axis=1)].min() > 0.85
    background = model.z_maps_[r.argmax(axis=1)][:, NETWORKS[model.mask_].max(axis=1) < 0.01]
    assert abs(background.mean()) < 0.5 and 0.8 < background.std() < 1.2
    np.testing.assert_allclose(model.transform(run)[0], model.timecourses_, atol=1e-5)


def test_dual_regression_finds_what_is_a_subjects_own(subjects):
    model = GroupICA(3).fit([run for run, _ in subjects])
    r = correlations(NETWORKS[model.mask_], model.components_.T)
    assert r.max(axis=1).min() > 0.9
    moved = np.roll(NETWORKS, 1, axis=0)
    run, courses = make_small_run(moved, 9)
    own = model.dual_regression(run)
    maps = values_of(own.maps)[model.mask_][:, r.argmax(axis=1)]
    assert (
        correlations(moved[model.mask_], maps).diagonal()
        > correlations(NETWORKS[model.mask_], maps).diagonal()
    ).all()
    assert correlations(courses, own.timecourses[:, r.argmax(axis=1)]).diagonal().min() > 0.85


def test_a_large_artefact_of_one_subject_displaces_no_network(subjects):
    artefact = 10 * make_networks(HEAD, 1, np.random.default_rng(5), width=1.3, n_blobs=6)
    spoiled, _ = make_small_run(np.concatenate([NETWORKS, artefact], axis=3), 9)
    model = GroupICA(3, consensus=0).fit([spoiled, *(run for run, _ in subjects)])
    assert correlations(NETWORKS[model.mask_], model.components_.T).max(axis=1).min() > 0.9


def test_memory_does_not_grow_with_the_group(subjects, tmp_path):
    subjects[0][0].to_filename(path := tmp_path / "run.nii.gz")

    def peak(count):
        tracemalloc.start()
        GroupICA(3).fit([path] * count)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(2)  # whatever is loaded once
    assert peak(12) < 1.15 * peak(3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x, affine: (x[1:], affine), "shape is 19 x 22 x 16 voxels, not 20 x 22 x 16"),
        (lambda x, affine: (x, affine * [1, 1, 2, 1]), "voxel size is 3 x 3 x 6, not 3 x 3 x 3"),
        (lambda x, affine: (x, affine * [-1, 1, 1, 1]), "orientation is LAS, not RAS"),
        (lambda x, affine: (x, affine + 4 * np.eye(4, k=3)), "shifted or rotated, by up to 4 mm"),
    ],
)
def test_another_grid_is_refused_with_the_cause(subjects, change, cause):
    run = subjects[0][0]
    other = nibabel.Nifti1Image(*change(values_of(run), run.affine))
    with pytest.raises(ValueError, match=cause):
        GroupICA().fit([run, other])
    with pytest.raises(ValueError, match=cause):
        GroupICA(mask=other.slicer[..., 0]).fit(run)


def test_bad_runs_are_named(subjects):
    values = values_of(subjects[0][0])
    spoiled = values.copy()
    spoiled[10, 11, 8, 30] = np.nan
    for bad, message in [
        (spoiled, r"nan at voxel \(10, 11, 8\) of volume 30"),
        (values[..., :1], "single volume"),
        (values[..., :4], "has 4 volumes"),
        (np.ones_like(values), "No brain was found"),
    ]:
        with pytest.raises(ValueError, match=message):
            GroupICA().fit(as_run(bad))
    with pytest.raises(ValueError, match="rank 57"):
        GroupICA(58).fit(as_run(values))
    with pytest.raises(ValueError, match="no NIfTI image"):
        GroupICA().fit(values)


@pytest.mark.parametrize("outside", [0, np.nan])
def test_a_run_that_is_masked_and_centred_already(subjects, outside):
    values = np.where(HEAD[..., None], stats.zscore(values_of(subjects[0][0]), axis=3), outside)
    model = GroupICA(3).fit(as_run(values))
    assert np.array_equal(model.mask_, HEAD)
    assert correlations(NETWORKS[HEAD], model.z_maps_.T).max(axis=1).min() > 0.75


def test_a_repetition_time_in_milliseconds(subjects):
    run = as_run(values_of(subjects[0][0]), t_r=2000)
    assert Volumes.open(run).t_r == 2
    run.header.set_xyzt_units("mm", "msec")
    assert Volumes.open(run).t_r == 2


def test_regressing_out_takes_one_part_and_leaves_the_rest():
    rng = np.random.default_rng(0)
    courses, maps = rng.normal(size=(40, 2)) @ [[1, 0.7], [0, 0.7]], rng.normal(size=(4, 5, 3, 2))
    courses -= courses.mean(axis=0)
    rest = 100 + maps[..., 1:] * courses[:, 1] + 5 * slow_drifts(40, 2, 0.01)[1]
    values = rest + maps[..., :1] * courses[:, 0]
    values[0, 0, 0, 3] = np.nan
    cleaned = values_of(regress_out(as_run(values), courses, [0]))
    np.testing.assert_allclose(cleaned[1:], rest[1:], atol=1e-4)
    np.testing.assert_array_equal(cleaned[0, 0, 0], values[0, 0, 0].astype("f4"))


def test_regressing_out_refuses_what_would_give_a_wrong_run(subjects):
    run, courses = subjects[0]
    with pytest.raises(ValueError, match="lower highpass"):
        regress_out(run, courses, [0], highpass=100)  # a period in seconds, as FSL takes it
    with pytest.raises(ValueError, match="t_r must be a positive number"):
        regress_out(run, courses, [0], t_r=-2)
    with pytest.raises(ValueError, match="timecourses contains NaN"):
        regress_out(run, courses * np.nan, [0])


def test_an_array_mask_holds_its_positive_voxels_as_an_image_does(subjects):
    mask = np.where(HEAD, 0.5, 0)
    assert np.array_equal(find_mask([Volumes.open(subjects[0][0])], mask), HEAD)


def test_the_model_file(subjects, tmp_path):
    run = subjects[0][0]
    model = GroupICA(3, mask=nibabel.Nifti1Image(HEAD.astype("u1"), run.affine)).fit(run)
    model.save(tmp_path / "model.npz")
    opened = unmix.load_model(tmp_path / "model.npz")
    assert np.array_equal(values_of(opened.components_img_), values_of(model.components_img_))
    assert np.array_equal(opened.transform(run)[0], model.transform(run)[0])
    assert np.array_equal(opened.fit(run).components_, model.components_)
