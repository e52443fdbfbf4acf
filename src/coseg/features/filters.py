"""Local texture descriptors of a grayscale image: filter responses and raw neighborhoods."""

import math
from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from coseg.core.types import Array, FloatArray

FILTER_RADIUS = 24
"""In pixels, excluding the center."""
_SCALE_COUNT = 4
_ORIENTATION_COUNT = 6
_ELONGATION = 3


@cache
def build_leung_malik_bank() -> FloatArray:
    """Return the 48 filters of Leung and Malik (2001), at their smaller scales, each with an L1 norm of 1.

    In order: first and second derivatives of elongated Gaussians at 3 scales and 6 orientations, 8 Laplacians
    of Gaussians, and 4 Gaussians.
    """
    y, x = np.mgrid[-FILTER_RADIUS : FILTER_RADIUS + 1, -FILTER_RADIUS : FILTER_RADIUS + 1].astype(np.float64)
    scales = 2 ** (np.arange(_SCALE_COUNT) / 2)
    edges, bars = [], []
    for scale in scales[:-1]:
        for angle in np.arange(_ORIENTATION_COUNT) * np.pi / _ORIENTATION_COUNT:
            normal = (x * np.cos(angle) + y * np.sin(angle)) / scale
            tangent = (y * np.cos(angle) - x * np.sin(angle)) / (_ELONGATION * scale)
            gaussian = np.exp(-(normal**2 + tangent**2) / 2)
            edges.append(normal * gaussian)
            bars.append((normal**2 - 1) * gaussian)
    exponents = [(x**2 + y**2) / (2 * scale**2) for scale in (*scales, *3 * scales)]
    derivatives = np.array([*edges, *bars, *((exponent - 1) * np.exp(-exponent) for exponent in exponents)])
    derivatives -= derivatives.mean(axis=(1, 2), keepdims=True)
    bank = np.array([*derivatives, *(np.exp(-exponent) for exponent in exponents[:_SCALE_COUNT])])
    normalized: FloatArray = (bank / np.abs(bank).sum(axis=(1, 2), keepdims=True)).astype(np.float32)
    return normalized


def compute_filter_responses(gray: Array, step: int = 1) -> FloatArray:
    """Return rows x columns x 48 responses at a stride of `step`, reflecting the image at its border."""
    rows, columns = (math.ceil(side / step) for side in gray.shape)
    margin = math.ceil(FILTER_RADIUS / step)
    fft_shape = tuple(fft.next_fast_len(side + 2 * margin, real=True) for side in (rows, columns))
    height, width = fft_shape[0] * step, fft_shape[1] * step
    bottom, right = height - gray.shape[0] - FILTER_RADIUS, width - gray.shape[1] - FILTER_RADIUS
    padded = cv2.copyMakeBorder(gray, FILTER_RADIUS, bottom, FILTER_RADIUS, right, cv2.BORDER_REFLECT)
    # Polyphase decomposition: filter each phase at the subsampled size, and sum the results.
    phases = fft.rfft2(_split_phases(padded.astype(np.float32), step))
    spectra = _compute_bank_spectra(fft_shape, step)
    responses = np.empty((len(spectra), rows, columns), np.float32)
    for response, spectrum in zip(responses, spectra, strict=True):
        response[:] = fft.irfft2((spectrum * phases).sum(axis=0), fft_shape)[:rows, :columns]
    return responses.transpose(1, 2, 0)


def extract_neighborhoods(gray: Array, side: int, step: int = 1) -> FloatArray:
    """Return rows x columns x `side**2` intensities at a stride of `step` (Varma and Zisserman)."""
    padded = np.pad(gray, side // 2, "symmetric")
    windows = sliding_window_view(padded, (side, side))[::step, ::step]
    return windows.astype(np.float32, order="C").reshape(*windows.shape[:2], -1)


def _split_phases(images: FloatArray, step: int) -> FloatArray:
    return np.stack([images[..., y::step, x::step] for y in range(step) for x in range(step)], axis=-3)


@lru_cache(maxsize=2)
def _compute_bank_spectra(shape: tuple[int, int], step: int) -> Array:
    padding = -(2 * FILTER_RADIUS + 1) % step
    bank = np.pad(build_leung_malik_bank(), ((0, 0), (0, padding), (0, padding)))
    spectra: Array = fft.fft(fft.rfft(_split_phases(bank, step), shape[1]), shape[0], axis=-2)
    return np.conjugate(spectra, out=spectra)
