# Class: a shape or a mesh file, then length x width x height in metres.
bottle: flask:0.28x0.08x0.08
can: cylinder:0.115x0.066x0.066
chain: links:0.6x0.12x0.035
drink-carton: box:0.2x0.095x0.065
hook: crook:0.22x0.11x0.035
propeller: rotor:0.26x0.28x0.08
shampoo-bottle: upright_tube:0.08x0.05x0.2
standing-bottle: upright_flask:0.07x0.07x0.25
tire: wheel:0.3x0.3x0.085
valve: cross:0.2x0.2x0.1
wall: box:4x0.02x0.5
