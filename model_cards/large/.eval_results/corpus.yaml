- dataset:
    id: corpus
    task_id: finished_raw_balanced_accuracy
  value: 90.29
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_raw_real_accuracy
  value: 98.86
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_raw_generated_accuracy
  value: 81.71
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_raw_auc
  value: 98.86
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_distorted_balanced_accuracy
  value: 81.04
  notes: corpus, distorted (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_distorted_real_accuracy
  value: 96.59
  notes: corpus, distorted (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_distorted_generated_accuracy
  value: 65.49
  notes: corpus, distorted (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_distorted_auc
  value: 93.06
  notes: corpus, distorted (not official GenImage)
