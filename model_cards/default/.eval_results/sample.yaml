- dataset:
    id: sample
    task_id: finished_raw_accuracy
  value: 82.25
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: finished_raw_real_accuracy
  value: 99.17
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: finished_raw_generated_accuracy
  value: 65.34
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: finished_raw_auc
  value: 91.39
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: finished_matched_accuracy
  value: 80.61
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: finished_matched_real_accuracy
  value: 91.57
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: finished_matched_generated_accuracy
  value: 69.64
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: finished_matched_auc
  value: 86.58
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: finished_resaved_accuracy
  value: 73.83
  notes: sample, resaved (not official GenImage)
- dataset:
    id: sample
    task_id: finished_grain10_accuracy
  value: 98.33
  notes: sample, grain10 (not official GenImage)
