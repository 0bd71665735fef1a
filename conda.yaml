# Dependencies only. MLflow reuses an environment wherever this file is the same, so with the project
# itself installed, a second clone would run the first one's code.
name: mvpqa
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - chardet==7.9.0
      - cyclopts==5.11.0
      - deepspeed==0.20.4
      - feast[duckdb,redis]==0.69.0
      - filelock==4.7.0
      - gitpython==3.2.1
      - great-expectations==1.25.0
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - mlflow==3.19.0
      - numpy==2.6.0
      - optuna==5.1.0
      - pandas==2.3.3
      - pillow==13.1.0
      - platformdirs==4.16.0
      - pooch==1.9.0
      - psutil==7.2.2
      - psycopg[binary]==3.3.11
      - pyarrow==26.0.1
      - pydantic==2.14.4
      - pyoxigraph==0.5.14
      - pyyaml==6.0.5
      - rank-bm25==0.2.2
      - ray[tune]==2.61.0
      - regex==2027.1.7
      - requests==2.34.2
      - rich==15.0.0
      - safetensors==0.8.0
      - scipy==1.18.1
      - sentencepiece==0.2.3
      - simplemma==2.0.0
      - sqlalchemy==2.1.11
      - torch==2.16.0
      - tqdm==4.70.2
      - transformers==5.27.1
      - wolfxl==2.0.21
      - xlfmt==0.1.0
      - yake==0.7.3
