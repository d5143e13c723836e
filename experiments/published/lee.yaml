paper: Lee et al.
title: Data augmentation using image translation for underwater sonar image segmentation (doi:10.1371/journal.pone.0272602)

# See sacup.yaml for how runs are matched. The paper prints fractions to two places; these are percent.
settings:
  data.name: usi
  model.name: fcn
  split.train_fraction: 1
  split.label_count: []
  data.unlabeled: []
protocol:
  frames: 840
  split.name: given
  recipe.name: lee
  recipe.steps: null
  recipe.epochs: 200
  recipe.batch: 5
notes:
  - The paper gives one score for each setting, rounded to a whole percent.
  - It trained on all 200 frames of a condition, and names no validation set.

comparisons:
  - name: Table 5
    results:
      - label: RLS_Real
        methods: [baseline]
        settings: {mix.real: 1, mix.synthetic: 0, split.conditions: [RLS]}
        condition: RLS
        mean_accuracy: 77
        miou: 75
      - label: RLS_Synth
        methods: [pix2pix, supplied]
        settings: {mix.real: 0, mix.synthetic: 1, split.conditions: [RLS]}
        condition: RLS
        mean_accuracy: 76
        miou: 63
      - label: RHS_Real
        methods: [baseline]
        settings: {mix.real: 1, mix.synthetic: 0, split.conditions: [RHS]}
        condition: RHS
        mean_accuracy: 96
        miou: 88
      - label: RHS_Synth
        methods: [pix2pix, supplied]
        settings: {mix.real: 0, mix.synthetic: 1, split.conditions: [RHS]}
        condition: RHS
        mean_accuracy: 81
        miou: 71
      - label: PLS_Real
        methods: [baseline]
        settings: {mix.real: 1, mix.synthetic: 0, split.conditions: [PLS]}
        condition: PLS
        mean_accuracy: 87
        miou: 76
      - label: PLS_Synth
        methods: [pix2pix, supplied]
        settings: {mix.real: 0, mix.synthetic: 1, split.conditions: [PLS]}
        condition: PLS
        mean_accuracy: 59
        miou: 57
      - label: PHS_Real
        methods: [baseline]
        settings: {mix.real: 1, mix.synthetic: 0, split.conditions: [PHS]}
        condition: PHS
        mean_accuracy: 82
        miou: 73
      - label: PHS_Synth
        methods: [pix2pix, supplied]
        settings: {mix.real: 0, mix.synthetic: 1, split.conditions: [PHS]}
        condition: PHS
        mean_accuracy: 81
        miou: 71

  - name: Table 6
    settings: {split.conditions: []}
    results:
      - label: T_Real
        methods: [baseline]
        settings: {mix.real: 1, mix.synthetic: 0}
        condition: RLS
        mean_accuracy: 75
        miou: 73
      - label: T_Aug
        methods: [pix2pix, supplied]
        settings: {mix.real: 0.5, mix.synthetic: 0.5}
        condition: RLS
        mean_accuracy: 77
        miou: 74
      - label: T_Real
        methods: [baseline]
        settings: {mix.real: 1, mix.synthetic: 0}
        condition: RHS
        mean_accuracy: 77
        miou: 75
      - label: T_Aug
        methods: [pix2pix, supplied]
        settings: {mix.real: 0.5, mix.synthetic: 0.5}
        condition: RHS
        mean_accuracy: 84
        miou: 76
      - label: T_Real
        methods: [baseline]
        settings: {mix.real: 1, mix.synthetic: 0}
        condition: PLS
        mean_accuracy: 74
        miou: 71
      - label: T_Aug
        methods: [pix2pix, supplied]
        settings: {mix.real: 0.5, mix.synthetic: 0.5}
        condition: PLS
        mean_accuracy: 80
        miou: 70
      - label: T_Real
        methods: [baseline]
        settings: {mix.real: 1, mix.synthetic: 0}
        condition: PHS
        mean_accuracy: 75
        miou: 72
      - label: T_Aug
        methods: [pix2pix, supplied]
        settings: {mix.real: 0.5, mix.synthetic: 0.5}
        condition: PHS
        mean_accuracy: 83
        miou: 69
