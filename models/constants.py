"""The numbers that a calibrated threshold depends on, which each model file keeps for itself.

Training takes the values below, and scoring takes those of the model's file. So a release may change them without
voiding a stored threshold. The fields have no defaults, as a default would reach old files too.
"""

import msgspec


class FeatureConstants(msgspec.Struct, frozen=True):
    """How a number becomes the networks' inputs. A size is a standard score on the column's signed log scale."""

    unit_quantile: float  # of a column's absolute values: the log scale turns linear below half of this one
    size_margin: float  # how far beyond the training range sizes are still told apart
    beyond_gain: float  # stretches a size's distance from the training range, before its log is taken
    beyond_limit: float  # the most that this log counts


class RuleScores(msgspec.Struct, frozen=True):
    """The score of a cell that breaks a rule. Only their order matters: the higher is the surer."""

    invalid: float
    null: float
    out_of_range: float
    odd_shape: float
    near_known: float
    new_value: float
    broken_relation: float


class CascadeConstants(msgspec.Struct, frozen=True):
    """How rules and networks add up to scores: log odds that a cell or row is wrong, where one row in ten is."""

    cleared: float  # the score of a row that needs no closer look
    least_threshold: float  # even where the false-flag rate leaves room, a flagged row is likelier wrong than right
    logit_offset: float  # added to the outputs of DQuaG and the prefilter, as few cells are spoilt
    training_odds: float  # by how much DQuaG's odds are too high for a stream, as half of its training rows are spoilt
    suspect_row: float  # above this score from DQuaG, CDC looks at a row too
    doubted_cell: float  # above this, a cell is hidden from CDC's predictions of the others
    cdc_weight: float  # CDC's share of a cell's score; DQuaG has the rest
    noise_share: float  # of wrong cells, those that hold any token alike; the rest are distributed like their column
    wrong_cells: float  # CDC's prior: the wrong cells of a suspect row
    network_limit: float  # the networks' scores are squashed to lie within this
    least_by_rule: float  # all the rules' scores lie above this, and all the networks' below
    never_clean: float  # a row below this may be clean, with a new value in it, and so counts in calibration
    rules: RuleScores


# Set by hand, and checked on the public tables of docs/figures.md.
FEATURE_CONSTANTS = FeatureConstants(unit_quantile=0.02, size_margin=6.0, beyond_gain=8.0, beyond_limit=5.0)
CASCADE_CONSTANTS = CascadeConstants(
    cleared=-20.0,
    least_threshold=0.5,
    logit_offset=-3.0,
    training_odds=2.2,  # ln 9: odds of one to one against one to nine
    suspect_row=-1.5,
    doubted_cell=-0.5,
    cdc_weight=0.3,
    noise_share=0.5,
    wrong_cells=0.25,
    network_limit=15.0,
    least_by_rule=25.0,
    never_clean=37.0,
    rules=RuleScores(
        invalid=60.0,
        null=50.0,
        out_of_range=45.0,
        odd_shape=40.0,
        near_known=35.0,
        new_value=30.0,
        broken_relation=26.0,
    ),
)
# The DQuaG paper sets its threshold at the 95th percentile of the training rows' errors.
DQUAG_FLAGGED_SHARE = 0.05
