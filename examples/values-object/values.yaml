# Free-form: the Application gives these in helm.valuesObject.
settings: {}
