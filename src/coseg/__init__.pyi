from .api.cutting import cut as cut
from .api.demo import demo as demo
from .api.exporting import export as export
from .api.project import Project as Project
from .api.running import run as run
from .api.scenes import scene as scene
from .api.scoring import score as score
from .api.textures import texture as texture
from .core.errors import BusyError as BusyError
from .core.errors import ConflictError as ConflictError
from .core.errors import CosegError as CosegError
from .core.errors import InputError as InputError
from .core.errors import ModelError as ModelError
from .core.errors import OptionError as OptionError
from .core.segmentation import Instance as Instance
from .core.segmentation import Segmentation as Segmentation
from .editor.launch import edit as edit
from .evaluation.scores import Scores as Scores
from .exporters.result import Export as Export
from .interactive.cutter import Cutter as Cutter
from .interactive.scissors import Scissors as Scissors
from .storage.results import Run as Run

__version__: str
