- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_raw_accuracy
  value: 69.02
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_raw_real_accuracy
  value: 86.81
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_raw_generated_accuracy
  value: 51.24
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_raw_auc
  value: 76.2
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_matched_accuracy
  value: 67.46
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_matched_real_accuracy
  value: 86.76
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_matched_generated_accuracy
  value: 48.17
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14-dalle2-ldm-midjourney_2022_matched_auc
  value: 73.46
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_raw_accuracy
  value: 64.08
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_raw_real_accuracy
  value: 57.22
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_raw_generated_accuracy
  value: 70.93
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_raw_auc
  value: 70.4
  notes: sample, raw (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_matched_accuracy
  value: 66.6
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_matched_real_accuracy
  value: 62.68
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_matched_generated_accuracy
  value: 70.52
  notes: sample, matched (not official GenImage)
- dataset:
    id: sample
    task_id: trained-on-sd14_matched_auc
  value: 72.82
  notes: sample, matched (not official GenImage)
