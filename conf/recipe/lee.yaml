# Lee et al., Table 2. Settings that they do not state follow SACuP's recipe.
defaults:
  - paper
  - _self_

name: lee
epochs: 200
batch: 5
decay: 1.0
