import torch


def assert_matches_reference(fast, reference, inputs, tolerance):
    """Compare the output and every gradient with the reference's in double precision."""
    leaves = [each.detach().requires_grad_() for each in inputs]
    exact = [each.detach().cpu().to(torch.cdouble if each.is_complex() else torch.double) for each in inputs]
    exact = [each.requires_grad_() for each in exact]
    actual, expected = fast(*leaves), reference(*exact)
    grad = torch.randn_like(expected)
    actual_grads = torch.autograd.grad(actual, leaves, grad.to(actual))
    expected_grads = torch.autograd.grad(expected, exact, grad, materialize_grads=True)
    for index, (ours, theirs) in enumerate(zip((actual, *actual_grads), (expected, *expected_grads), strict=True)):
        assert ours.shape == theirs.shape
        assert (ours.cpu() - theirs).norm() <= tolerance * (theirs.norm() + 1e-2), f"result {index}"
