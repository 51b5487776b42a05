- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_raw_accuracy
  value: 66.22
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_raw_real_accuracy
  value: 92.63
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_raw_generated_accuracy
  value: 39.8
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_raw_auc
  value: 74.98
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_matched_accuracy
  value: 63.7
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_matched_real_accuracy
  value: 85.14
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_matched_generated_accuracy
  value: 42.26
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_matched_auc
  value: 67.71
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_raw_accuracy
  value: 62.79
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_raw_real_accuracy
  value: 54.5
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_raw_generated_accuracy
  value: 71.08
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_raw_auc
  value: 71.92
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_matched_accuracy
  value: 59.47
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_matched_real_accuracy
  value: 47.86
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_matched_generated_accuracy
  value: 71.08
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_matched_auc
  value: 65.86
  notes: sample, matched (not official GenImage)
