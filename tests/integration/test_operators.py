import numpy as np
import pytest
import scipy.ndimage
import scipy.optimize
import scipy.signal
import scipy.stats
import torch
import torch.nn.functional as F
from helpers import (
    LINEAR_TASKS,
    TASKS,
    dense_matrix,
    make_job,
    make_problem,
    photographs,
    reference_normal,
    reference_weights,
)

from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.data.images import read_image
from acdc_exp.operators import Convolution, Downsampling, GaussianBlur, HighDynamicRange, NonlinearBlur, PhaseRetrieval
from acdc_exp.operators.psf import sample_motion_kernel
from acdc_exp.operators.unframed import UnframedGaussianBlur
from acdc_exp.tasks.inpainting import BoxInpainting, RandomInpainting

SHAPES = [(3, 12, 12), (1, 9, 14), (1, 3, 5)]


def problem_for(task, truth, *overrides):
    return make_problem(make_job(f"task={task}", *overrides), truth)


def objective(problem, x, v, weight):
    return problem.misfit(x).sum() + weight / 2 * (x - v).square().sum()


def converged_minimiser(problem, v, weight):
    def compute_value_and_gradient(flat):
        x = torch.from_numpy(flat).float().view_as(v).requires_grad_()
        value = objective(problem, x, v, weight)
        return value.item(), torch.autograd.grad(value, x)[0].double().flatten().numpy()

    options = {"ftol": 0, "gtol": 1e-9}
    result = scipy.optimize.minimize(
        compute_value_and_gradient, v.flatten().double().numpy(), jac=True, method="L-BFGS-B", options=options
    )
    return torch.from_numpy(result.x).float().view_as(v)


@pytest.mark.parametrize("task", ["sr", "gaussian_blur", "motion_blur", "phase_retrieval"])
def test_agrees_with_the_authors_operators(shared, task):
    reference = np.load(shared / "reference" / "operators.npz")
    x = read_image(shared / "ffhq256" / "00000.png").pixels[None]
    if task == "motion_blur":  # they cross-correlate
        operator = Convolution(x.shape, torch.from_numpy(reference["motion_kernel"]).flip(0, 1)[None, None])
    else:
        operator = problem_for(task, x, "sizes=paper").operator
    np.testing.assert_allclose(operator(x)[0, 0], reference[task], atol=2e-5, rtol=1e-5)


def test_bkse_agrees_with_the_authors_network(shared, tmp_path):
    torch.save(reference_weights(shared / "reference" / "bkse_keys.csv", 0.7), tmp_path / "bkse.pth")
    operator = NonlinearBlur((1, 3, 256, 256), tmp_path / "bkse.pth")
    x = reference_normal("input", (1, 3, 256, 256))
    expected = np.load(shared / "reference" / "networks.npz")["bkse"]
    np.testing.assert_allclose(operator.network(x, operator.code)[..., ::4, ::4], expected, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(operator(2 * x - 1)[..., ::4, ::4], (2 * expected - 1).clip(-1, 1), atol=1e-3)
    with pytest.raises(UserError, match="256×256"):
        NonlinearBlur((1, 3, 64, 64), tmp_path / "bkse.pth")


def rms_radius(kernel):
    points = np.indices(kernel.shape).reshape(2, -1)
    return np.sqrt(np.trace(np.cov(points, aweights=kernel.ravel(), bias=True)))


def test_motion_kernels_have_the_published_extent():
    kernels = [sample_motion_kernel(61, 0.5, np.random.default_rng(seed)) for seed in range(300)]
    assert all(kernel.min() >= 0 and kernel.sum() == pytest.approx(1, abs=1e-5) for kernel in kernels)
    np.testing.assert_allclose(np.percentile(list(map(rms_radius, kernels)), [25, 50, 75]), [7, 11, 15], atol=1.5)


@pytest.mark.parametrize(("side", "intensity"), [(1, 0.5), (2, 0), (9, 1)])
def test_extreme_motion_kernels_are_valid(side, intensity):
    for seed in range(20):
        assert sample_motion_kernel(side, intensity, np.random.default_rng(seed)).sum() == pytest.approx(1)


@pytest.mark.parametrize("kernel_shape", [(5, 5), (4, 7), (2, 2), (21, 31)])
def test_convolution_is_scipys(kernel_shape):
    x, kernel = torch.randn(1, 1, 9, 12), torch.rand(kernel_shape)
    rows, columns = kernel_shape
    padded = np.pad(x[0, 0], [(rows // 2, (rows - 1) // 2), (columns // 2, (columns - 1) // 2)], "reflect")
    expected = scipy.signal.convolve2d(padded, kernel, "valid")
    np.testing.assert_allclose(Convolution(x.shape, kernel[None, None])(x)[0, 0], expected, atol=1e-4)


@pytest.mark.parametrize("margins", [(3, 3, 2, 2), (1, 6, 4, 0), (0, 5, 9, 12)])
def test_zeros_around_a_kernel_only_move_its_centre(margins):
    x, kernel = torch.randn(1, 1, 20, 24), F.pad(torch.rand(3, 4), margins)
    padded = np.pad(x[0, 0], [(side // 2, (side - 1) // 2) for side in kernel.shape], "reflect")
    expected = scipy.signal.convolve2d(padded, kernel, "valid")
    np.testing.assert_allclose(Convolution(x.shape, kernel)(x)[0, 0], expected, atol=1e-4)


def test_a_blurs_x_update_ignores_the_other_kernels_in_its_batch():
    v, y = torch.randn(2, 2, 1, 32, 32)
    kernels = torch.stack([F.pad(torch.rand(3, 3), (6, 6, 6, 6)), torch.rand(15, 15)])
    kernels /= kernels.sum((1, 2), keepdim=True)
    alone, together = Convolution(v[:1].shape, kernels[0]), Convolution(v.shape, kernels)
    assert alone.grid.size != together.grid.size
    torch.testing.assert_close(alone.prox(v[:1], y[:1], 0.02), together.prox(v, y, 0.02)[:1], atol=1e-3, rtol=0)


def test_gaussian_blur_is_scipys():
    x = torch.randn(1, 1, 7, 40)
    expected = scipy.ndimage.gaussian_filter(x[0, 0].numpy(), 3, mode="mirror")
    np.testing.assert_allclose(GaussianBlur(x.shape, 3, 61)(x)[0, 0], expected, atol=1e-6)


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_downsampling_is_antialiased_bicubic_inside(factor):
    x = torch.randn(1, 1, 36, 48)
    expected = F.interpolate(x, (36 // factor, 48 // factor), mode="bicubic", antialias=True)
    torch.testing.assert_close(Downsampling(x.shape, factor)(x)[..., 2:-2, 2:-2], expected[..., 2:-2, 2:-2])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("task", [*LINEAR_TASKS, "compression_quantization"])
def test_adjoint_passes_the_dot_product_test(task, shape):
    x = torch.randn(2, *shape)
    operator = problem_for(task, x).operator
    y = torch.randn_like(operator(x))
    assert (operator(x) * y).sum().item() == pytest.approx((x * operator.adjoint(y)).sum().item(), abs=1e-4, rel=1e-5)


@pytest.mark.parametrize("weight", [0.005, 1.0])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("task", LINEAR_TASKS)
def test_prox_agrees_with_a_dense_solve(task, shape, weight):
    problem = problem_for(task, torch.rand(1, *shape))
    v, matrix = torch.rand(1, *shape), dense_matrix(problem.operator, shape)
    normal = matrix.T @ matrix + weight * torch.eye(v.numel())
    expected = torch.linalg.solve(normal, matrix.T @ problem.y.flatten().double() + weight * v.flatten())
    tolerance = 3e-3 if task in ("motion_blur", "ct") else 1e-5
    gap = problem.prox(v, weight).flatten() - expected
    assert gap @ normal @ gap < 1e-2 * problem.misfit(v)  # of the objective, as it stops
    problem.operator.prox_tolerance = 1e-10
    torch.testing.assert_close(problem.prox(v, weight).flatten(), expected.float(), atol=tolerance, rtol=0)


@pytest.mark.parametrize("task", ["sr", "gaussian_blur"])
def test_spectral_prox_needs_no_float64_at_diffpirs_smallest_weight(task):
    shape, weight = (1, 16, 16), 2e-7
    problem = problem_for(task, torch.rand(1, *shape))
    u, s, vt = torch.linalg.svd(dense_matrix(problem.operator, shape), full_matrices=False)
    expected = vt.T @ (s / (s**2 + weight) * (u.T @ problem.y.flatten().double()))
    assert (problem.prox(problem.zeros(), weight).flatten() - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize("weight", [0.01, 1.25, 30])
def test_hdr_prox_is_the_global_minimiser(weight):
    v, y = 1.5 * (2 * torch.rand(2, 1, 1, 1, 500) - 1)
    operator, candidates = HighDynamicRange(), torch.linspace(-2, 2, 4001).view(-1, 1, 1, 1)

    def cost(x):
        return (operator(x) - y) ** 2 + weight * (x - v) ** 2

    assert (cost(operator.prox(v, y, weight)) <= cost(candidates).amin(0) * (1 + 1e-6) + 1e-6).all()


@pytest.mark.parametrize(
    ("task", "tolerance"), [("phase_retrieval", 2e-3), ("saturated_blur", 5e-3), ("compression_quantization", 1e-3)]
)
def test_nonlinear_prox_agrees_with_a_converged_minimiser(task, tolerance):
    truth = photographs(12, 16)[:1]
    problem, v = problem_for(task, truth, "task.noise_std=0.01"), truth + 0.1 * torch.randn_like(truth)
    assert (problem.prox(v, 0.5) - converged_minimiser(problem, v, 0.5)).square().mean().sqrt() < tolerance


def test_quantised_misfit_is_the_likelihood_of_the_bins():
    truth = photographs(16, 16)[:1]
    problem = problem_for("compression_quantization", truth)
    centres = problem.y.unique()
    assert problem.y.numel() == truth.numel() // 8 and len(centres) <= 8
    half = (centres[-1] - centres[0]).item() / 14
    offset = (problem.y - problem.operator(truth)).double().numpy()
    mass = scipy.stats.norm.cdf(offset + half, scale=0.05) - scipy.stats.norm.cdf(offset - half, scale=0.05)
    assert problem.misfit(truth).item() == pytest.approx(-(0.05**2) * np.log(mass).sum(), rel=1e-4)
    assert problem.gradient(100 * truth).isfinite().all()


@pytest.mark.parametrize("task", TASKS[:-1])
@pytest.mark.parametrize("noise_std", [0, 0.05, 0.2])
def test_measured_noise_is_noise_std(task, noise_std):
    truth = photographs(64, 80)
    problem = problem_for(task, truth, f"task.noise_std={noise_std}")
    assert (problem.y - problem.operator(truth)).std() == pytest.approx(noise_std, rel=0.03)


def test_masks_are_the_papers_at_256():
    shape = (50, 3, 256, 256)
    holes = BoxInpainting(noise_std=0).operator(shape, BatchGenerator(range(50)), 0).singular_values == 0
    assert (holes.sum((1, 2, 3)) == 128**2).all() and (holes[..., 32:-32, 32:-32].sum((1, 2, 3)) == 128**2).all()
    assert len(holes.flatten(1).float().argmax(1).unique()) > 40
    assert RandomInpainting(noise_std=0, missing=0.7).operator(
        shape, BatchGenerator(range(2)), 0
    ).singular_values.mean() == pytest.approx(0.3, abs=1e-4)


def test_phase_retrieval_is_invariant_to_rotation_by_180_degrees():
    x = photographs(12, 20)
    operator = PhaseRetrieval(x.shape)
    assert operator(x).shape == (3, 3, 18, 30)
    torch.testing.assert_close(operator(x), operator(x.flip(2, 3)))


@pytest.mark.parametrize("std", [0.8, 3])
def test_a_photographs_gaussian_blur_has_the_prox_of_a_dense_solve(std):
    operator = UnframedGaussianBlur((1, 1, 14, 16), std)
    matrix = dense_matrix(operator, operator.shape[1:])
    v, truth = BatchGenerator([0, 1]).like(torch.empty(2, *operator.shape[1:])).split(1)
    y, weight = operator(truth), 1e-4
    step = torch.linalg.solve(matrix @ matrix.T + weight * torch.eye(len(matrix)), (y - operator(v)).flatten().double())
    assert (operator.prox(v, y, weight) - v - (matrix.T @ step).view_as(v)).std() < 1e-3
