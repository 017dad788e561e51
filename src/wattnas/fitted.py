"""Constants that were fitted to a data set or to one processor, each with where it came from.

Other data or hardware may call for other values. The processor is the AMD EPYC of
docs/benchmarks.md, and a name in quotation marks is a section of that page.
"""

# Fitted to training times on that processor, where small networks mostly wait for memory. The unit
# of a training cost is a multiply-accumulate that takes as long.
COST_OF_AN_ACTIVATION, COST_OF_A_PARAMETER, COST_OF_AN_IMAGE = 55, 5, 1_000_000
# In training cost a second: measured on one core, and a guess for a GPU.
TRAINING_SPEED_OF_A_CORE, TRAINING_SPEED_OF_A_GPU = 5e10, 1e12
INFERENCE_MACS_A_SECOND = 5e10  # ONNX Runtime on one core
RESIZED_VALUES_A_SECOND = 4e8  # Pillow, from the working size to a model's
LATENCY_SPREAD = 3  # The latencies of networks of one training cost differ by up to this factor.
STAGE_SECONDS_SCALE = 0.13  # Gives `denser` 4 s a stage in ten minutes on two cores.
WIDEST_DENSE_FOR_MUON = 192  # At 1,024 units, its update takes three times the rest of a step.
MOST_WEIGHTS_FOR_FLOAT32 = 2**14  # Up to this size, Muon's update is slower in bf16 than float32.
GRAPHS_AT_ONCE = 1024  # With 4,096, cache misses and garbage collection made ranking 1.5x slower.
ADJACENCY_CELLS_PER_BATCH = 2**18  # The arrays of a batch of graphs then stay in the cache.

# From the default search on Fashion-MNIST and the CIFAR-10 sample ("Searching images"). A full
# training is this many times the square root of the number of training images.
FULL_TRAINING_SCALE = 3000
FIRST_RUNGS_IN_A_FULL_TRAINING, FULL_TRAININGS_THAT_HELP = 40, 6
# From the validation errors of 111 finalists on those two sets ("Depth").
GAIN_OF_DEPTH, GAIN_LEFT_AFTER_A_RUNG, USUAL_DEPTH, DEEPEST_THAT_GAINS = 0.25, 0.7, 4, 6

# From nine searches of the training folders of flowers and trash ("Scores"), in standard errors.
MARGIN_FOR_SAMPLING, SHARE_OF_SELECTION_LUCK = 0.6, 0.2

# From altered copies of the training images of six sets ("Near-copies"). A copy's detail correlates
# with its original's this well; under 16 pixels, different digits already reach 0.99.
AGREEMENT_OF_A_COPY, AGREEMENT_OF_A_TINY_COPY = 0.88, 0.995
DISAGREEMENT_BESIDE_LOOKALIKES = 0.15  # A copy differs at most this share as much as they do.

# From the training folders of flowers and trash ("Fine-tuning"). A full fine-tuning is this many
# times the square root of the number of training images.
FINE_TUNING_RATE, FULL_FINE_TUNING_SCALE = 0.001, 500
COST_OF_A_USUAL_CUT, FINE_TUNING_FALLS_WITH_COST = 4e7, 0.3  # The second is an exponent.
# How far the log error falls: from a closed-form head to a fine-tuned network, and from the first
# rung to a finalist for a network from scratch.
GAIN_OF_FINE_TUNING, GAIN_OF_FINISHING = 0.4, 0.6
GAIN_LEFT_OF_FINE_TUNING = 0.4  # after each rung
# Beside a network from scratch, a backbone's layers take this long for their training cost.
COST_OF_A_FROZEN_LAYER, COST_OF_A_FINE_TUNED_LAYER = 0.7, 2.0
# ONNX Runtime's time for a backbone, in multiply-accumulates that take as long.
LATENCY_OF_AN_ACTIVATION, LATENCY_OF_A_LAYER = 15, 140_000
