apiVersion: v2
name: coreg-dask
description: A Dask cluster for coreg-dask under mutual TLS, and optionally an analysis to run on it
type: application
version: 0.2.0
appVersion: "0.2.0"
