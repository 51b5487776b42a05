- dataset:
    id: corpus
    task_id: finished_raw_balanced_accuracy
  value: 89.52
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_raw_real_accuracy
  value: 97.62
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_raw_generated_accuracy
  value: 81.42
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_raw_auc
  value: 98.08
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_resaved_balanced_accuracy
  value: 84.25
  notes: corpus, resaved (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_resaved_real_accuracy
  value: 97.1
  notes: corpus, resaved (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_resaved_generated_accuracy
  value: 71.39
  notes: corpus, resaved (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_resaved_auc
  value: 94.57
  notes: corpus, resaved (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_distorted_balanced_accuracy
  value: 78.62
  notes: corpus, distorted (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_distorted_real_accuracy
  value: 96.17
  notes: corpus, distorted (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_distorted_generated_accuracy
  value: 61.06
  notes: corpus, distorted (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_distorted_auc
  value: 91.92
  notes: corpus, distorted (not official GenImage)
