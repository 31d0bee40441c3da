"""What tells a finding from chance: shuffles of the outcomes, and q-values from decoy columns."""
