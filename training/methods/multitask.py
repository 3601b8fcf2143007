"""Multi-task learning (Caruana, 1997): Σₜ Σᵢ L(gₜ(f(xᵢ, α), βₜ), yₜᵢ), over the labels that there are."""

from .base import Trainer
from .transfer import Finetune, Transfer, TransferOptions


class MultitaskOptions(TransferOptions):
    """The options of `multitask`."""

    finetune: Finetune = True


class Multitask(Transfer):
    """One encoder, and a head for each label column. Any label may be missing."""

    Options = MultitaskOptions

    def fit(self, trainer: Trainer) -> None:
        if not self.is_frozen:
            if self.source is not None:
                self.fit_head(trainer, share=0.1)
            self.fit_whole(trainer, share=0.85)
        # A task with few labels had little effect on the shared codes, so its head is fitted to them last.
        self.fit_head(trainer)
