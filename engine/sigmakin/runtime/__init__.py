"""What happens to a batch on a device: validation, evaluation, selection and unweighting."""
