- dataset:
    id: sample
    task_id: finished_raw_accuracy
  value: 81.01
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: finished_raw_real_accuracy
  value: 95.83
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: finished_raw_generated_accuracy
  value: 66.19
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: finished_raw_auc
  value: 94.87
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: finished_matched_accuracy
  value: 78.49
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: finished_matched_real_accuracy
  value: 95.42
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: finished_matched_generated_accuracy
  value: 61.57
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: finished_matched_auc
  value: 90.86
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: finished_resaved_accuracy
  value: 74.07
  notes: sample, resaved (not official GenImage)
- dataset:
    id: sample
    task_id: finished_grain10_accuracy
  value: 95.83
  notes: sample, grain10 (not official GenImage)
