- dataset:
    id: sample
    task_id: finished_raw_accuracy
  value: 84.96
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: finished_raw_real_accuracy
  value: 99.17
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: finished_raw_generated_accuracy
  value: 70.75
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: finished_raw_auc
  value: 94.06
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: finished_matched_accuracy
  value: 79.61
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: finished_matched_real_accuracy
  value: 87.96
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: finished_matched_generated_accuracy
  value: 71.27
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: finished_matched_auc
  value: 91.28
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: finished_resaved_accuracy
  value: 77.21
  notes: sample, resaved (not official GenImage)
- dataset:
    id: sample
    task_id: finished_grain10_accuracy
  value: 100.0
  notes: sample, grain10 (not official GenImage)
