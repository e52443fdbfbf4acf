"""The default method: the objects that are salient in one image and recur in the others.

Start at `method.py`. Its three steps are:

1. `Consensus.describe`, per image: `crop_features`, and `detail_crops` for small objects.
2. `Consensus.learn`, per group, in `unsupervised`: `static_background`, `candidates` (with `prototypes`),
   `region_clusters`, `cooccurrence`, `classifier` and `color_subclasses`. The result is a `class_model`.
   `Consensus.learn_from` then fits it to a user's examples: `annotation`, `training_sets` and `supervised`.
   With `each=True`, `salient_object` replaces both.
3. `ConsensusSegmenter.segment`, per image, in `segmenter`: patch scores, `detail_crops`, a graph cut,
   `sam_voting` at the best quality, `instances` and `confidence`.

A *patch cluster* is a set of similar patches of one crop. A *region* is a set of patch clusters that may be
an object. A *cluster*, unqualified, is a set of similar regions across the group, before it has a class id.
"""

from coseg.discovery.consensus.method import Consensus

__all__ = ["Consensus"]
