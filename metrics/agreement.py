"""Old names, until their importers move."""

from . import clustering, embeddings, labels, predictions

MAX_CLASSES = labels.MAX_CLASSES
UNLABELLED = labels.UNLABELLED
encode_labels = labels.encode_labels
nmi_and_purity = clustering.nmi_and_purity
mean_cosine_similarity = embeddings.mean_cosine_similarity
roc_auc = predictions.roc_auc
