"""Member selection and graph composition for ensembles."""
