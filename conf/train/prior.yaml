steps: null  # the budget, if set
minutes: 10  # the budget otherwise
pause_minutes: null  # pause after this time; the same command resumes
batch: 16  # network evaluations per step, each on one crop
through_solver: null  # the fraction of them in unrolled solver runs; null: as the prior was trained
real_noise: null  # and on the noise of cameras and microscopes
jpeg: null  # and on JPEG artefacts
grey: 0
sigma_spread: 1.1  # the std of log sigma in plain denoising
other_budgets: 0.15  # the probability of another number of solver steps
log_loss: false
crop: 64  # a network of fixed input size uses that instead
optimizer: muon  # or adam
rate: 6e-3  # the learning rate
final_rate: 0
decay: linear  # cosine, or step: at half of the budget
ema: 0.999
distil: 0  # the weight of a teacher in the target of white noise
teacher: null  # a run directory of mode=train; null: `prior`
held_out: 8  # at most this many images, and at most a tenth
save_minutes: 1
workers: null  # data loader processes; null: the spare cores with a GPU, and otherwise none
graphs: false  # on a GPU, replay the compact network's passes from CUDA graphs
compile: false  # with graphs, also fuse their kernels
augment:
  flip: true
  rotate: true
  least_scale: 0.5
  most_scale: 1
  shuffle_colours: 0.1
  tone: 0
  jpeg: 0
  drawings: 0
  looks: 0
  negatives: 0
