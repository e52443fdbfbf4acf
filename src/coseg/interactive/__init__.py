"""Interactive segmentation of one image from strokes, clicks, a box or a trimap."""
