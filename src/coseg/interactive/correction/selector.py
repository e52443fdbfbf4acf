"""Selection of the pixels that a stroke or a box indicates, by any interactive method."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from coseg.core.box import Box
from coseg.core.constants import UNLABELED, Device
from coseg.core.types import Array, LabelMap, Mask, RgbArray
from coseg.interactive.auto import load_backbone
from coseg.interactive.correction.propagation import PixelRole, StrokePropagator
from coseg.interactive.correction.pyramid import ImagePyramid, PyramidWindow
from coseg.interactive.cutter import Cutter
from coseg.interactive.grids import choose_region
from coseg.interactive.morphology import (
    compute_distance_to,
    create_border_mask,
    dilate_mask,
    select_seeded_components,
)
from coseg.interactive.registry import CUT_METHODS
from coseg.interactive.shapes import MaskCrop, Polyline
from coseg.io.images import Photo
from coseg.io.scribbles import Scribbles

type RoleSampler = Callable[[PyramidWindow], LabelMap]
"""Returns the `Role` of each cell of a window."""
type Matcher = Callable[[RgbArray, LabelMap], Mask]
"""Returns the pixels that resemble the seeds labeled 1 more than those labeled 0, which may be noisy."""

_PATCH_COUNT = 900
_NETWORK_SIDE = 1024
_ROLES_SIDE = 256
_WORKING_SIDE = 384
_MATCHER_SIDE = 560
_MATCHER_STROKE_DILATION = 4
_MAX_FRAGMENT_FRACTION = 0.25
_MIN_RADIUS_FRACTION = 0.12
"""How far a method without a network may propagate a short stroke, as a fraction of the view's length."""


class Selector:
    """Runs interactive methods on windows of one image. An instance is thread-safe.

    A `method` is a key of `CUT_METHODS` or of `matchers`. A `view` is the region that the user sees: a stroke
    changes nothing far outside it, and a smaller view gives features of a higher resolution.
    """

    def __init__(
        self,
        image: Photo,
        model: str | None = None,
        sam_model: str | None = None,
        matchers: Mapping[str, Matcher] | None = None,
        device: Device = "cpu",
    ) -> None:
        self._pyramid, self._matchers = ImagePyramid(image), matchers or {}
        self._models, self._device = {"model": model, "sam_model": sam_model}, device
        self._lock = threading.Lock()
        self._region: Box | None = None
        self._propagators: dict[Box, StrokePropagator] = {}
        self._cutters: dict[tuple[PyramidWindow, str], Cutter] = {}

    def prepare(self, method: str, view: Box) -> None:
        """Select by a click at the center of `view`, to load the networks and features in advance."""
        click = Polyline.from_points([np.floor(Box(*view).center)], 0)
        self.select_by_stroke(
            click, lambda window: np.full(window.shape, PixelRole.FREE, np.uint8), method, view
        )

    def select_by_stroke(
        self,
        stroke: Polyline,
        sample_roles: RoleSampler,
        method: str,
        view: Box,
        earlier_strokes: Sequence[Polyline] = (),
        absorb_fragments: bool = False,
    ) -> MaskCrop:
        """Return the free pixels that `stroke` selects, and a narrow band of the adjacent target pixels.

        `earlier_strokes` limit the propagation. `absorb_fragments` adds the small free components that would
        remain beside the selection.
        """

        def sample_with_stroke(window: PyramidWindow) -> LabelMap:
            is_stroke = stroke.rasterize_on_grid(window.shape, window.box)
            return np.where(is_stroke, np.uint8(PixelRole.STROKE), sample_roles(window))

        with self._lock:
            required = stroke.compute_bounds(self._pyramid.size).union(Box(*view))
            region = self._region = choose_region(required, self._pyramid.size, self._region)
            if method in self._matchers:
                window, mask = self._match_stroke(sample_with_stroke, region, self._matchers[method])
            elif not CUT_METHODS[method].model_parameters:
                window, mask = self._cut_near_stroke(stroke, sample_with_stroke, region, method)
            elif method == "auto":
                window, mask = self._propagate_stroke(stroke, sample_with_stroke, region, earlier_strokes)
            else:
                window, mask = self._cut_object(stroke, region, method)
        roles = sample_with_stroke(window)
        selected = select_seeded_components(mask & (roles == PixelRole.FREE), roles == PixelRole.STROKE)
        if absorb_fragments:
            selected |= _find_fragments((roles == PixelRole.FREE) & ~selected, selected)
        # Without this overlap, upsampling would leave a gap between the target and the selection.
        overlap = dilate_mask(selected, 2) & (roles == PixelRole.TARGET)
        return self._pyramid.upsample_mask(selected | overlap, window)

    def select_by_box(self, box: Box, method: str) -> MaskCrop | None:
        """Return the object that fills `box`, or None if none is found."""
        box, matcher = Box(*box), self._matchers.get(method)
        context = box.pad(max(box.size) // 4 + 8).clip(self._pyramid.size)
        if matcher is None and CUT_METHODS[method].model_parameters:
            window = self._pyramid.create_window(context, _NETWORK_SIDE)
        else:
            window = self._create_pixel_window(context)
        cell_box = np.divide(box.translate(-window.box.x, -window.box.y), window.stride)
        box = Box(*np.rint(np.maximum(cell_box, (0, 0, 1, 1))).astype(int).tolist())
        with self._lock:
            if matcher:
                mask = self._match_box(window, box, matcher)
            else:
                mask = self._run_cutter(window, method, lambda cutter: cutter.set_box(box))
        return self._pyramid.upsample_mask(mask, window) if mask.any() else None

    def _propagate_stroke(
        self, stroke: Polyline, sample_roles: RoleSampler, region: Box, earlier_strokes: Sequence[Polyline]
    ) -> tuple[PyramidWindow, Mask]:
        pyramid = self._pyramid
        coarse_window = pyramid.create_window(region, _ROLES_SIDE)
        if region not in self._propagators:
            image = Photo(pyramid.read_pixels(pyramid.create_window(region, _NETWORK_SIDE)))
            patches = load_backbone(self._models["model"], self._device)(image, patch_count=_PATCH_COUNT)
            # Cache the full image and the latest region.
            self._propagators = {
                box: cached for box, cached in self._propagators.items() if box.size == pyramid.size
            }
            coarse_rgb = pyramid.read_pixels(coarse_window)
            self._propagators[region] = StrokePropagator(patches, coarse_rgb, coarse_window.box)
        propagator, roles = self._propagators[region], sample_roles(coarse_window)
        is_near_stroke = dilate_mask(roles == PixelRole.STROKE, 2)
        for earlier in earlier_strokes:
            pinned = earlier.rasterize_on_grid(coarse_window.shape, coarse_window.box) & (
                roles == PixelRole.FREE
            )
            if not np.any(pinned & is_near_stroke):  # A stroke overrides the earlier ones that it crosses.
                roles[pinned] = PixelRole.PINNED
        propagation = propagator.propagate_stroke(roles, stroke.is_click)
        window = pyramid.create_window(propagation.box.clip(pyramid.size), _WORKING_SIDE)
        rgb = pyramid.read_pixels(window)
        return window, propagator.refine_mask(propagation, window, rgb, sample_roles(window))

    def _cut_object(self, stroke: Polyline, region: Box, method: str) -> tuple[PyramidWindow, Mask]:
        """Segment the whole object under `stroke`, regardless of the existing mask."""
        window = self._pyramid.create_window(region, _NETWORK_SIDE)
        if stroke.is_click:
            x, y = ((stroke.points[0] - (window.box.x, window.box.y) + 0.5) // window.stride).tolist()
            return window, self._run_cutter(window, method, lambda cutter: cutter.add_click(x, y))
        seeds = np.where(stroke.rasterize_on_grid(window.shape, window.box), np.uint8(1), np.uint8(UNLABELED))
        return window, self._cut_seeds(window, method, seeds)

    def _cut_near_stroke(
        self, stroke: Polyline, sample_roles: RoleSampler, region: Box, method: str
    ) -> tuple[PyramidWindow, Mask]:
        """Solve for the free pixels near `stroke`, with the existing mask as seeds everywhere else."""
        bounds = stroke.compute_bounds(self._pyramid.size)
        radius = max(*bounds.size, _MIN_RADIUS_FRACTION * max(region.size))
        window = self._create_pixel_window(bounds.pad(int(1.25 * radius)).clip(self._pyramid.size))
        roles = sample_roles(window)
        is_free, distance = roles == PixelRole.FREE, compute_distance_to(roles == PixelRole.STROKE)
        if not is_free.any():
            return window, is_free
        seeds = np.isin(roles, (PixelRole.TARGET, PixelRole.STROKE)).astype(np.uint8)
        # The second bound leaves the farthest free pixels as negative seeds.
        seeds[is_free & (distance < min(radius / window.stride, 0.7 * distance[is_free].max()))] = UNLABELED
        return window, self._cut_seeds(window, method, seeds)

    def _match_stroke(
        self, sample_roles: RoleSampler, region: Box, matcher: Matcher
    ) -> tuple[PyramidWindow, Mask]:
        """Use the stroke as positive seeds, and the farther half of the other pixels as negative seeds."""
        window = self._pyramid.create_window(region, _MATCHER_SIDE, allow_zoom=False)
        roles = sample_roles(window)
        is_stroke, is_non_target = (
            roles == PixelRole.STROKE,
            np.isin(roles, (PixelRole.FREE, PixelRole.LOCKED)),
        )
        if not is_non_target.any():
            return window, is_non_target
        distance = compute_distance_to(is_stroke)
        seeds = np.full(window.shape, UNLABELED, np.uint8)
        seeds[is_non_target & (distance >= np.median(distance[is_non_target]))] = 0
        seeds[dilate_mask(is_stroke, _MATCHER_STROKE_DILATION)] = 1
        return window, matcher(self._pyramid.read_pixels(window), seeds)

    def _match_box(self, window: PyramidWindow, box: Box, matcher: Matcher) -> Mask:
        """Use the central third of `box` as positive seeds, and the cells outside it as negative seeds."""
        seeds = np.zeros(window.shape, np.uint8)
        seeds[box.slices] = UNLABELED
        width, height = box.width // 3, box.height // 3
        seeds[Box(box.x + width, box.y + height, width + 1, height + 1).slices] = 1
        mask: Mask = matcher(self._pyramid.read_pixels(window), seeds) & (seeds > 0)
        return mask

    def _create_pixel_window(self, box: Box) -> PyramidWindow:
        """Methods without a network compare neighboring pixels, whose differences zooming would blur."""
        return self._pyramid.create_window(box, _WORKING_SIDE, allow_zoom=False)

    def _cut_seeds(self, window: PyramidWindow, method: str, seeds: LabelMap) -> Mask:
        return self._run_cutter(window, method, lambda cutter: cutter.add_scribbles(Scribbles(seeds, {})))

    def _run_cutter(self, window: PyramidWindow, method: str, add_prompt: Callable[[Cutter], None]) -> Mask:
        """Return the mask of one prompt. The last cutter is cached, without the prompt."""
        if (window, method) not in self._cutters:
            options: dict[str, Any] = {
                name: self._models[name] for name in CUT_METHODS[method].model_parameters
            }
            options |= {"quality": "best"} if method == "best" else {"method": method}
            rgb = self._pyramid.read_pixels(window)
            self._cutters = {(window, method): Cutter(rgb, device=self._device, **options)}
        cutter = self._cutters[window, method]
        add_prompt(cutter)
        try:
            mask: Mask = cutter.mask == 1
        finally:
            cutter.undo()
        return mask


def _find_fragments(remaining: Mask, selected: Mask) -> Mask:
    """Return the components of `remaining` that adjoin `selected`, are much smaller, and avoid the border."""
    components: Array = cv2.connectedComponents(remaining.view(np.uint8))[1]
    is_fragment = np.zeros(components.max() + 1, bool)
    is_fragment[components[dilate_mask(selected)]] = True
    is_fragment &= np.bincount(components.ravel()) < _MAX_FRAGMENT_FRACTION * np.count_nonzero(selected)
    is_fragment[0] = is_fragment[components[create_border_mask(components.shape)]] = False
    fragments: Mask = is_fragment[components]
    return fragments
