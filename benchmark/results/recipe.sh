# How the default detector's recipe differs from `robust`: all images, and fewer examples of each.
recipe=(--set probe.max_images=10000 --set draws=1.7 --set probe.twin_share=0.05 --set probe.view_weight=4)
