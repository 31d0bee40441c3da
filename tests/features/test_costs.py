import pytest

from gasvm_gpu.errors import InputError
from gasvm_gpu.features.reading import read_costs

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")


@pytest.fixture
def costs_of(tmp_path):
    def read(text):
        (tmp_path / "costs.csv").write_text(text)
        return read_costs(tmp_path / "costs.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "feature,cost\nage,1\nblood test,7.25\n",
        "age,1\nblood test,7.25\n",
        "Merkmal;Preis\nage;1\n\nblood test;7,25\n",
        "Cost (EUR),feature\n1,age\n7.25,blood test\n",
        "feature,note,cost\nage,asked,1\nblood test,fasting,7.25\n",
    ],
)
def test_usual_layouts_give_the_same_costs(costs_of, text):
    assert costs_of(text) == {"age": 1.0, "blood test": 7.25}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("feature,cost\nage,1\nsex,0\n", "line 3: the cost of 'sex' is '0'"),
        ("feature,cost\nage,1\nsex,\nbp,2\n", "line 3: the cost of 'sex' is ''"),
        ("feature,cost\nage,1\nsex,free\nbp,2\n", "line 3: the cost of 'sex' is 'free'"),
        ("feature,cost\nage,1\nage,2\n", "line 3: 'age' has a cost already"),
        ("feature;cost\nage;1.200\nsex;35\n", "line 2.*decimals or thousands; the plain form is"),
        ("feature,cost\n", "no rows of data; the plain form is"),
        ("cost\n1\n2\n", "give it two columns"),
        ("a,b,c\nage,1,2\nsex,3,4\n", "give it two columns"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(costs_of, text, message):
    with pytest.raises(InputError, match=message):
        costs_of(text)


def test_the_heart_costs_name_the_heart_columns(data_dir):
    costs = read_costs(data_dir / "paper" / "heart_costs.csv")
    assert list(costs) == (data_dir / "paper" / "heart.csv").read_text().split("\n")[0].split(",")[:-1]
    assert costs["cholesterol"] == 7.27
