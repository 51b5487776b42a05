from .checkpoint import CHECKPOINT_FILE as CHECKPOINT_FILE, read_progress as read_progress
from .damage import Damage as Damage
from .finetune.optim import create_optimizer as create_optimizer
from .finetune.step import accumulate_gradients as accumulate_gradients
from .hardware import Hardware as Hardware, create_accelerator as create_accelerator
from .job import Job as Job, without_folders as without_folders
from .probe.features import Collector as Collector, Features as Features
from .probe.fit import Fit as Fit, fit_heads as fit_heads
from .probe.logistic import standardise as standardise
from .probe.planning import MAIN_PHOTOS as MAIN_PHOTOS, Form as Form, sources_of as sources_of
from .probe.twins import Autoencoder as Autoencoder
from .running import train as train
from .start import Start as Start
