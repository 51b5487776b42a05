- dataset:
    id: corpus
    task_id: finished_raw_balanced_accuracy
  value: 82.94
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_raw_real_accuracy
  value: 98.04
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_raw_generated_accuracy
  value: 67.85
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_raw_auc
  value: 94.97
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_resaved_balanced_accuracy
  value: 75.55
  notes: corpus, resaved (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_resaved_real_accuracy
  value: 97.41
  notes: corpus, resaved (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_resaved_generated_accuracy
  value: 53.69
  notes: corpus, resaved (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_resaved_auc
  value: 91.16
  notes: corpus, resaved (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_distorted_balanced_accuracy
  value: 72.55
  notes: corpus, distorted (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_distorted_real_accuracy
  value: 97.31
  notes: corpus, distorted (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_distorted_generated_accuracy
  value: 47.79
  notes: corpus, distorted (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_distorted_auc
  value: 89.16
  notes: corpus, distorted (not official GenImage)
