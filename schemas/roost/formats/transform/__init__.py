"""Job transforms: a site's rules for changing jobs as they are submitted.

`read_transforms` turns JOB_TRANSFORM_NAMES and JOB_TRANSFORM_* into messages that need no configuration,
and `apply_transforms` carries them out on a cluster. Both raise FormatError.
"""

from roost.formats.transform.applying import apply_transforms
from roost.formats.transform.reading import read_transforms
from roost.formats.transform.steps import Transform

__all__ = ["Transform", "apply_transforms", "read_transforms"]
