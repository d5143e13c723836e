defaults:
  - folder
  - _self_

_target_: sacup.data.datasets.usi.Usi
name: usi
classes: [background, object]
conditions: [RHS, RLS, PHS, PLS]
