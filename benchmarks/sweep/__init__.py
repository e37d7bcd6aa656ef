"""Which models of other packages import, with random weights: `python benchmarks/run.py sweep -h`.

    from sweep.sets import case
    module, example = case("libreyolo/yolox")

command    the options, and the loop over models
sets       the names of each set's models, and how each is built
libre      libreyolo's families and sizes
isolation  a forked child with limits on its time and memory
measuring  imports one model, and checks the result independently
tables     the report
"""
