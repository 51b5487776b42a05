- dataset:
    id: corpus
    task_id: finished_raw_balanced_accuracy
  value: 93.4
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_raw_real_accuracy
  value: 97.4
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_raw_generated_accuracy
  value: 89.4
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_raw_auc
  value: 98.7
  notes: corpus, raw (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_matched_balanced_accuracy
  value: 82.73
  notes: corpus, matched (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_matched_real_accuracy
  value: 92.05
  notes: corpus, matched (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_matched_generated_accuracy
  value: 73.41
  notes: corpus, matched (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_matched_auc
  value: 92.27
  notes: corpus, matched (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_resaved_balanced_accuracy
  value: 92.33
  notes: corpus, resaved (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_resaved_real_accuracy
  value: 96.58
  notes: corpus, resaved (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_resaved_generated_accuracy
  value: 88.09
  notes: corpus, resaved (not official GenImage)
- dataset:
    id: corpus
    task_id: finished_resaved_auc
  value: 97.49
  notes: corpus, resaved (not official GenImage)
