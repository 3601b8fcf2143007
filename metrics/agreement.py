"""Old names, until their importers move."""

from . import clustering, embeddings, labels, predictions

MOST_CLASSES = labels.MAX_CLASSES
UNLABELLED = labels.UNLABELLED
classes_of = labels.encode_labels
agreement = clustering.nmi_and_purity
cosine = embeddings.mean_cosine_similarity
roc_auc = predictions.roc_auc
