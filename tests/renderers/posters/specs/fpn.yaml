nnspec: 1
name: fpn
inputs: {image: [3, 256, 256]}
nodes:
  c2:   {op: Stage, out: 64, s: 4}
  c3:   {op: Stage, out: 128}
  c4:   {op: Stage, out: 256}
  c5:   {op: Stage, out: 512}
  m5:   {op: Conv2d, out_channels: 96, kernel_size: 1}
  up4:  {op: Upsample, scale_factor: 2}
  lat4: {op: Conv2d, from: c4, out_channels: 96, kernel_size: 1}
  m4:   {op: Add, from: [lat4, up4]}
  up3:  {op: Upsample, scale_factor: 2}
  lat3: {op: Conv2d, from: c3, out_channels: 96, kernel_size: 1}
  m3:   {op: Add, from: [lat3, up3]}
  up2:  {op: Upsample, scale_factor: 2}
  lat2: {op: Conv2d, from: c2, out_channels: 96, kernel_size: 1}
  m2:   {op: Add, from: [lat2, up2]}
  p2:   {op: Conv2d, out_channels: 96, kernel_size: 3, padding: 1}
  p3:   {op: Conv2d, from: m3, out_channels: 96, kernel_size: 3, padding: 1}
  p4:   {op: Conv2d, from: m4, out_channels: 96, kernel_size: 3, padding: 1}
  p5:   {op: Conv2d, from: m5, out_channels: 96, kernel_size: 3, padding: 1}
outputs: [p2, p3, p4, p5]
blocks:
  Stage:
    params: {out, s: 2}
    nodes:
      conv: {op: Conv2d, out_channels: out, kernel_size: 3, stride: s, padding: 1}
      norm: {op: GroupNorm, num_groups: 8}
      act:  {op: ReLU}
