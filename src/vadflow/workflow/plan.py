"""What a job's wildcards refer to, and digests of the dependencies that Snakemake cannot see.

Snakemake tracks neither imported code nor the config that a job reads. Each rule therefore has a
digest of those as a parameter, and reruns when it changes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from vadflow.concepts.table import ConceptSettings
from vadflow.core.errors import VadflowError
from vadflow.core.names import NORMAL_LABEL
from vadflow.datasets.schema import Split, Video
from vadflow.evaluation.tables import PUBLISHED_RESULTS_PATH
from vadflow.extraction.recipe import Recipe
from vadflow.methods.descriptions import resolve_class_descriptions
from vadflow.methods.registry import get_method_module_name
from vadflow.storage.files import get_stat_signature, hash_file, hash_values
from vadflow.video.index import INDEX_VERSION
from vadflow.workflow.experiments import Experiment
from vadflow.workflow.fingerprint import compute_code_fingerprint
from vadflow.workflow.listing import Listing
from vadflow.workflow.project import Project, ProjectDataset
from vadflow.workflow.schema import TableConfig

JOBS_PACKAGE = "vadflow.workflow.jobs"
REPORT_ASSETS_DIRECTORY = Path(__file__).parents[1] / "report/page"


@dataclass(frozen=True)
class JobPlan:
    """One job of a project, identified by its Snakemake wildcards."""

    project: Project
    wildcards: Mapping[str, str]

    @property
    def dataset(self) -> ProjectDataset:
        return self.project[self.wildcards["dataset"]]

    @cached_property
    def experiment(self) -> Experiment:
        """The job's experiment or, without that wildcard, the one that the report shows."""
        name = self.wildcards.get("experiment") or self.dataset.settings.report.experiment
        return self.dataset.get_compatible_experiment(name)

    @property
    def recipe(self) -> Recipe:
        """The recipe that the job extracts, or else its experiment's, or else its dataset's."""
        recipe_id = self.wildcards.get("recipe")
        if recipe_id is None:
            return self.experiment.recipe if "experiment" in self.wildcards else self.dataset.recipe
        if recipe_id not in self.dataset.recipes_by_id:
            raise VadflowError(
                f"No experiment uses the features {recipe_id}. Request a row or a table instead."
            )
        return self.dataset.recipes_by_id[recipe_id]

    @property
    def listing(self) -> Listing:
        return self.dataset.get_listing(self.recipe.root)

    @property
    def encoder_recipe(self) -> Recipe:
        """A recipe whose encoder has the weights that the job downloads."""
        return self.dataset.find_recipe_by_weights_id(self.wildcards["weights"])

    @property
    def detector(self) -> str:
        """The repository or directory of the detector that the job downloads."""
        detector_id = self.wildcards["weights"]
        for recipe in self.dataset.recipes_by_id.values():
            if recipe.detector and recipe.detector_id == detector_id:
                return recipe.detector
        raise VadflowError(f"No experiment on {self.dataset.name} uses the detector {detector_id}.")

    @property
    def table(self) -> TableConfig:
        return self.project.config.tables[self.wildcards["table"]]

    @property
    def table_datasets(self) -> list[ProjectDataset]:
        """The job's dataset, or all of the table's datasets if the job spans several."""
        if "dataset" in self.wildcards:
            return [self.dataset]
        return [self.project[name] for name in self.table.datasets]

    @property
    def shard_videos(self) -> list[Video]:
        return self.listing.videos_by_shard.get(self.wildcards["shard"], [])

    @property
    def concept_settings(self) -> ConceptSettings:
        """The dataset's concept settings, with the job's `threshold` wildcard if it has one."""
        settings = self.dataset.settings.concepts
        threshold = float(self.wildcards.get("threshold", settings.threshold))
        return settings.model_copy(update={"threshold": threshold})

    @property
    def concept_labels(self) -> list[str]:
        return [NORMAL_LABEL, *self.listing.train.anomaly_classes]

    def compute_decode_digest(self) -> str:
        shard_signature = self.listing.shard_signatures.get(self.wildcards["shard"])
        # The stride of precomputed features determines the frame counts in the index.
        precomputed_stride = self.recipe.stride if self.recipe.root else None
        return hash_values(shard_signature, INDEX_VERSION, precomputed_stride)

    def compute_index_digest(self) -> str:
        return hash_values(self.listing.label_digests, self.recipe.id, self.recipe.test_crop)

    def compute_recipe_digest(self) -> str:
        return hash_values(self.recipe.dump_effective_settings())

    def compute_backbones_digest(self) -> str:
        return hash_values(self.experiment.options.downloads())

    def get_concept_source(self) -> str:
        """Return the ConceptNet source, which is all that its download depends on."""
        return self.dataset.settings.concepts.source

    def compute_concepts_digest(self) -> str:
        settings = self.concept_settings
        source_signature = None
        if not settings.is_url:
            source_signature = get_stat_signature(Path(settings.source).expanduser())
        return hash_values(
            settings.model_dump(exclude={"top"}),
            self.concept_labels,
            source_signature,
            _compute_job_fingerprint("concepts"),
        )

    def compute_method_fingerprint(self, job_module: str) -> str:
        """Hash the code of `job_module`, of the experiment's method and of the method's plugins."""
        method_module = get_method_module_name(self.experiment.method)
        plugins = self.experiment.options.list_plugins()
        plugin_modules = [plugin.partition(":")[0] for plugin in plugins]
        return _compute_job_fingerprint(job_module, method_module, *plugin_modules)

    def compute_train_digest(self) -> str:
        experiment = self.experiment
        classes = self.dataset.get_classes(experiment)
        return hash_values(
            experiment.method,
            experiment.options.model_dump(),
            [get_stat_signature(path) for path in experiment.options.files()],
            classes,
            self.listing.label_digests["train"],
            experiment.recipe.model_dump(exclude={"name", "detector"}),
            [recipe.id for recipe in self.dataset.get_experiment_recipes(experiment).values()],
            experiment.recipe.weights_id,
            self.dataset.settings.format,
            self._get_shard_signatures("train"),
            self._collect_optional_training_inputs(classes),
            self.compute_method_fingerprint("train"),
        )

    def compute_threshold_digest(self) -> str:
        return hash_values(
            self.dataset.settings.false_alarms_per_hour,
            self.compute_train_digest(),
            _compute_job_fingerprint("threshold"),
        )

    def compute_score_digest(self) -> str:
        return hash_values(
            [(video.id, video.scene) for video in self.listing.test.videos],
            self._get_shard_signatures("test"),
            self.compute_train_digest(),
            self.compute_method_fingerprint("score"),
        )

    def compute_evaluate_digest(self) -> str:
        return hash_values(
            self._collect_ground_truth_digest_inputs(),
            self.experiment.title,
            self.experiment.recipe.display_name,
            _compute_job_fingerprint("evaluate"),
        )

    def compute_table_digest(self) -> str:
        return hash_values(
            self.table.model_dump(),
            [dataset.settings.format for dataset in self.table_datasets],
            hash_file(PUBLISHED_RESULTS_PATH),
            _compute_job_fingerprint("table"),
        )

    def compute_cost_digest(self) -> str:
        experiment = self.dataset.get_experiment("wsvad_clip")
        return hash_values(
            experiment.options.model_dump(),
            experiment.recipe.dump_effective_settings(),
            self.concept_labels,
            _compute_job_fingerprint("cost"),
        )

    def compute_figures_digest(self) -> str:
        return hash_values(
            self._collect_ground_truth_digest_inputs(), _compute_job_fingerprint("figures")
        )

    def compute_report_digest(self) -> str:
        asset_paths = sorted(path for path in REPORT_ASSETS_DIRECTORY.rglob("*") if path.is_file())
        return hash_values(
            self._collect_ground_truth_digest_inputs(),
            [hash_file(path) for path in asset_paths],
            _compute_job_fingerprint("report"),
        )

    def _get_shard_signatures(self, split: Split) -> list[str]:
        """Return the signatures of the split's shards.

        A digest repeats those of its job's inputs. Otherwise the job's old output would count as
        up to date after an upstream job had failed.
        """
        listing = self.listing
        return [listing.shard_signatures[shard] for shard in listing.get_shard_names(split)]

    def _collect_optional_training_inputs(self, classes: list[str]) -> dict[str, object]:
        """Return the training inputs that only some methods need, if the experiment's does."""
        experiment = self.experiment
        settings = self.dataset.settings
        requirements = experiment.options.needs()
        inputs: dict[str, object] = {}
        if "concepts" in requirements:
            wildcards = {**self.wildcards, "threshold": str(experiment.concepts.threshold)}
            concepts_digest = JobPlan(self.project, wildcards).compute_concepts_digest()
            inputs["concepts"] = [experiment.concepts.top, concepts_digest]
        if "descriptions" in requirements:
            inputs["descriptions"] = resolve_class_descriptions(classes, settings.descriptions)
        if "captions" in requirements:
            inputs["captions"] = [self.listing.train.captions, settings.scenes]
        if "events" in requirements:
            inputs["events"] = self.listing.train.events
        return inputs

    def _collect_ground_truth_digest_inputs(self) -> list[object]:
        """Return the test split's labels and annotations, as values to hash."""
        test_split = self.listing.test
        # Boxes and masks are slow to read, so their files' stat signatures represent them.
        region_paths = sorted({file.path for file in test_split.region_files.values()})
        return [
            self.listing.label_digests["test"],
            test_split.events,
            test_split.class_events,
            test_split.warnings,
            [get_stat_signature(path) for path in region_paths],
        ]


def _compute_job_fingerprint(job_module: str, *other_modules: str) -> str:
    return compute_code_fingerprint(f"{JOBS_PACKAGE}.{job_module}", *other_modules)
