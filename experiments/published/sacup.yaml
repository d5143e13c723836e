paper: SACuP
title: "SACuP: Sonar Image Augmentation with Cut and Paste Based DataBank for Semantic Segmentation"

# A run is put beside a result when it uses one of the result's `methods` and has the `settings` of the paper,
# the table and the result, the later overriding the earlier. Any difference from `protocol` is stated.
settings:
  data.name: marine_debris
  model.name: unet
  model.encoder: resnet18
  mix.real: 1
  mix.synthetic: 1
  split.train_fraction: 1
  split.label_count: []
  data.unlabeled: []
  split.conditions: []
protocol:
  frames: 1755
  split.name: random
  split.folds: 5
  recipe.name: paper
  recipe.steps: null
  recipe.epochs: 50
  recipe.batch: 16
  recipe.fresh: false
  model.pretrained: false
  augmentation.inpaint: pix2pix
notes:
  - The paper gives no spread.
  - Its training added the synthetic frames to each of 50 epochs, so its baseline took half as many steps.

comparisons:
  - name: Table 3
    notes:
      - The paper dropped 113 of the 1,868 frames for bad masks, and does not list them.
      - Sim2Real's classes average 75.60, not the printed 75.35. A bottle IoU of 76.30 would explain it.
    results:
      - label: Baseline
        methods: [baseline]
        settings: {mix.synthetic: 0}
        miou: 75.14
        iou: {background: 99.28, bottle: 76.03, can: 56.44, chain: 63.48,
              drink-carton: 73.75, hook: 67.73, propeller: 73.19, shampoo-bottle: 78.07,
              standing-bottle: 79.83, tire: 88.00, valve: 58.11, wall: 87.74}
      - label: TA
        methods: [ta]
        miou: 75.78
        iou: {background: 99.29, bottle: 76.01, can: 58.12, chain: 63.44,
              drink-carton: 74.65, hook: 68.87, propeller: 74.37, shampoo-bottle: 79.91,
              standing-bottle: 80.00, tire: 87.64, valve: 58.33, wall: 88.75}
      - label: CutOut
        methods: [cutout]
        miou: 74.79
        iou: {background: 99.26, bottle: 75.15, can: 55.34, chain: 62.00,
              drink-carton: 72.44, hook: 68.41, propeller: 72.88, shampoo-bottle: 78.18,
              standing-bottle: 79.66, tire: 87.63, valve: 58.27, wall: 88.24}
      - label: CutMix
        methods: [cutmix]
        miou: 75.06
        iou: {background: 99.26, bottle: 75.72, can: 56.43, chain: 61.83,
              drink-carton: 74.31, hook: 67.62, propeller: 73.67, shampoo-bottle: 78.51,
              standing-bottle: 78.90, tire: 87.49, valve: 58.95, wall: 88.07}
      - label: ObjectAug
        methods: [objectaug]
        miou: 75.44
        iou: {background: 99.28, bottle: 75.52, can: 55.21, chain: 62.35,
              drink-carton: 73.31, hook: 68.18, propeller: 74.85, shampoo-bottle: 79.47,
              standing-bottle: 82.67, tire: 87.65, valve: 58.36, wall: 88.38}
      - label: Sim2Real
        methods: [sim2real]
        miou: 75.35
        iou: {background: 99.28, bottle: 79.30, can: 57.02, chain: 62.96,
              drink-carton: 74.30, hook: 68.47, propeller: 73.03, shampoo-bottle: 78.88,
              standing-bottle: 79.54, tire: 87.61, valve: 58.47, wall: 88.31}
      - label: SACuP
        methods: [sacup]
        settings: &whole {augmentation.adjust_brightness: true, augmentation.shadow: true}
        miou: 76.24
        iou: {background: 99.29, bottle: 76.64, can: 58.99, chain: 64.25,
              drink-carton: 75.95, hook: 69.41, propeller: 74.89, shampoo-bottle: 78.61,
              standing-bottle: 81.23, tire: 87.92, valve: 59.56, wall: 88.17}

  - name: Table 4
    results:
      - {label: Baseline, methods: [baseline], settings: {mix.synthetic: 0}, miou: 75.14}
      - label: Cut and paste
        methods: [sacup]
        settings: {augmentation.adjust_brightness: false, augmentation.shadow: false}
        miou: 75.79
      - label: Cut and paste, brightness
        methods: [sacup]
        settings: {augmentation.adjust_brightness: true, augmentation.shadow: false}
        miou: 75.85
      - label: Cut and paste, shadows
        methods: [sacup]
        settings: {augmentation.adjust_brightness: false, augmentation.shadow: true}
        miou: 75.90
      - {label: SACuP, methods: [sacup], settings: *whole, miou: 76.24}

  - name: Figure 12
    results:
      - {label: +0%, methods: [baseline, sacup], settings: {mix.synthetic: 0}, miou: 75.14}
      - {label: +50%, methods: [sacup], settings: {<<: *whole, mix.synthetic: 0.5}, miou: 75.79}
      - {label: +100%, methods: [sacup], settings: *whole, miou: 76.24}
      - {label: +200%, methods: [sacup], settings: {<<: *whole, mix.synthetic: 2}, miou: 75.75}
      - {label: +300%, methods: [sacup], settings: {<<: *whole, mix.synthetic: 3}, miou: 75.83}

  - name: Table 5
    results:
      - label: U-Net, ResNet-18, baseline
        methods: [baseline]
        settings: {mix.synthetic: 0, model.name: unet, model.encoder: resnet18}
        miou: 75.14
      - label: U-Net, ResNet-18, SACuP
        methods: [sacup]
        settings: {<<: *whole, model.name: unet, model.encoder: resnet18}
        miou: 76.24
      - label: U-Net, EfficientNet-B0, baseline
        methods: [baseline]
        settings: {mix.synthetic: 0, model.name: unet, model.encoder: efficientnet_b0}
        miou: 75.71
      - label: U-Net, EfficientNet-B0, SACuP
        methods: [sacup]
        settings: {<<: *whole, model.name: unet, model.encoder: efficientnet_b0}
        miou: 76.40
      - label: DeepLabV3+, ResNet-18, baseline
        methods: [baseline]
        settings: {mix.synthetic: 0, model.name: deeplabv3plus, model.encoder: resnet18}
        miou: 75.98
      - label: DeepLabV3+, ResNet-18, SACuP
        methods: [sacup]
        settings: {<<: *whole, model.name: deeplabv3plus, model.encoder: resnet18}
        miou: 76.45
      - label: DeepLabV3+, EfficientNet-B0, baseline
        methods: [baseline]
        settings: {mix.synthetic: 0, model.name: deeplabv3plus, model.encoder: efficientnet_b0}
        miou: 75.27
      - label: DeepLabV3+, EfficientNet-B0, SACuP
        methods: [sacup]
        settings: {<<: *whole, model.name: deeplabv3plus, model.encoder: efficientnet_b0}
        miou: 76.19

  - name: Table 6
    settings: {data.name: usi}
    protocol: {frames: 840, split.name: given, split.unit: frame, split.folds: 4}
    results:
      - label: Baseline
        methods: [baseline]
        settings: {mix.synthetic: 0}
        miou: 79.59
        iou: {background: 99.69, object: 59.48}
      - label: TA
        methods: [ta]
        miou: 81.02
        iou: {background: 99.72, object: 62.32}
      - label: CutOut
        methods: [cutout]
        miou: 81.88
        iou: {background: 99.74, object: 64.03}
      - label: CutMix
        methods: [cutmix]
        miou: 82.68
        iou: {background: 99.75, object: 65.60}
      - label: ObjectAug
        methods: [objectaug]
        miou: 79.98
        iou: {background: 99.70, object: 60.25}
      - label: Synthetic
        methods: [supplied, pix2pix]
        miou: 78.24
        iou: {background: 99.67, object: 56.81}
      - label: SACuP
        methods: [sacup]
        settings: *whole
        miou: 84.19
        iou: {background: 99.78, object: 68.60}

# Facts about the data set in `settings`, which `sacup inspect` shows beside its own.
descriptions:
  - name: Table 1
    columns: [Class, Shadow length, Intensity, Deviation]
    rows:
      - [bottle, 76, 0.88, 21.19]
      - [can, 112, 0.94, 25.28]
      - [drink-carton, 122, 0.81, 21.04]
      - [hook, 143, 0.73, 20.27]
      - [propeller, 132, 0.84, 25.30]
      - [tire, 90, 0.75, 27.51]

  - name: Table 2
    columns: [Class, Train objects, Val objects, Test objects, Train pixels, Val pixels, Test pixels]
    rows:
      - [bottle, 273, 100, 91, 396846, 149593, 137895]
      - [can, 177, 55, 39, 214502, 79850, 49086]
      - [chain, 185, 62, 71, 728342, 326391, 277067]
      - [drink-carton, 185, 75, 74, 129130, 57594, 55511]
      - [hook, 112, 25, 30, 136062, 32692, 36249]
      - [propeller, 126, 29, 39, 339402, 89275, 110211]
      - [shampoo-bottle, 42, 27, 27, 81300, 53563, 60334]
      - [standing-bottle, 40, 14, 8, 79161, 26567, 15851]
      - [tire, 371, 113, 127, 1020156, 300764, 331350]
      - [valve, 149, 42, 43, 88608, 24629, 29417]
      - [wall, 554, 186, 179, 2207620, 626694, 673196]
