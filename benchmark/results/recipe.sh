# How the shipped detectors' recipe differs from `robust`. `recipe_of NAME` puts the options into the array `recipe`.
recipe_of() {
    # Many images with few examples of each, in 8 bits.
    local settings=(probe.max_images=20000 draws=0.36 probe.grainy_share=0.15 probe.twin_share=0.035 probe.int8=true)
    # The rate is above the recipe's, since the training set is rich in hard real pictures.
    settings+=(probe.false_alarms=0.04 probe.twin_weight=0.1 probe.grainy_weight=6)
    case $1 in
    default) settings+=(batch_size=4 "model.cascade.exits=[6,9]" probe.exit_changes=0.003) ;;
    fast) settings+=(model.backbone=clip-vit-b32 "model.cascade.crop_blocks=[4,5,6,7,8,9]" probe.exit_changes=0.012) ;;
    large)
        settings+=(model.backbone=clip-vit-l14 batch_size=2 "model.cascade.whole_blocks=[$(seq -s, 10 18)]")
        settings+=("model.cascade.crop_blocks=[4,5,6,7]" "model.cascade.exits=[12,15]" probe.exit_changes=0.003)
        ;;
    *) return 1 ;;
    esac
    recipe=("${settings[@]/#/--set=}" --precision=fp32)
}
