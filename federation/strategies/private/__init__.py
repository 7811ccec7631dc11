"""The strategies of a run with differential privacy, whose unit is the patient."""
