BEGIN TRANSACTION;
CREATE TABLE dlt_sinks_budgets (
	account TEXT NOT NULL, 
	free_at DOUBLE NOT NULL, 
	PRIMARY KEY (account)
);
CREATE TABLE dlt_sinks_documents (
	sink TEXT NOT NULL, 
	stream TEXT NOT NULL, 
	name TEXT NOT NULL, 
	content TEXT NOT NULL, 
	PRIMARY KEY (sink, stream, name)
);
INSERT INTO "dlt_sinks_documents" VALUES('notion','story','story/state','{"version":1,"engine_version":4,"pipeline_name":"story","state":"eNpdkdtqwzAMht/F16HLDhAI7Ko7XAwCHWSwjWHUVF1EHCWx5dCu7N0XN03J6hvL36/Dj3xQ2gkI6h6to4ZVeh1NCPmbeKbcRWoDAg5FM9SoUvbGRKqlFk1IHKFy0ti9GnJxC96IdkWJNVyqM+pU+nniX6HMCTHIMFLLvg01m9CFuHKLmegW3IRb/S85jTlrk31dgisHIXv2tNyU+dNLnq+SfZWss3b5se58HF9h/7ij7OHnlWNKmtV9sNl4WwSHh5PDIbA4o0JFdQyIC4s1soAJTx4ZCYHRPRh/3pcBJxO5iZRn6jwe7Y2bqOrdra2ybvsG72Ehw2dYmbf4Hc8fAuagHQ==","created_at":"2026-12-31T01:47:32.863048+00:00","version_hash":"NGuiCdhUFKUUQ7yk7bNpCZbqu00/evExiNDzRn0i7oQ=","_dlt_load_id":"1798681652.5531607"}');
INSERT INTO "dlt_sinks_documents" VALUES('notion','story','story/schema/story','{"version":2,"version_hash":"y2yyMGKtR1kgax2tdrA+Pr4zByhRoRJfF/nbLKi3DcM=","engine_version":11,"name":"story","tables":{"_dlt_version":{"name":"_dlt_version","columns":{"version":{"name":"version","data_type":"bigint","nullable":false,"description":"Numeric version of the schema, incremented on each schema change"},"engine_version":{"name":"engine_version","data_type":"bigint","nullable":false,"description":"Version of the dlt schema engine that created this schema"},"inserted_at":{"name":"inserted_at","data_type":"timestamp","nullable":false,"description":"Timestamp when this schema version was stored"},"schema_name":{"name":"schema_name","data_type":"text","nullable":false,"description":"Name of the schema"},"version_hash":{"name":"version_hash","data_type":"text","nullable":false,"description":"Unique hash of the schema content, used to detect changes"},"schema":{"name":"schema","data_type":"text","nullable":false,"description":"JSON representation of the complete schema definition"}},"write_disposition":"skip","resource":"_dlt_version","description":"Created by DLT. Tracks schema updates"},"_dlt_loads":{"name":"_dlt_loads","columns":{"load_id":{"name":"load_id","data_type":"text","nullable":false,"precision":64,"description":"Unique identifier of the load operation"},"schema_name":{"name":"schema_name","data_type":"text","nullable":true,"description":"Name of the schema associated with this load"},"status":{"name":"status","data_type":"bigint","nullable":false,"description":"Status of the load operation (0 = success)"},"inserted_at":{"name":"inserted_at","data_type":"timestamp","nullable":false,"description":"Timestamp when the load was completed"},"schema_version_hash":{"name":"schema_version_hash","data_type":"text","nullable":true,"description":"Hash of the schema version used during this load"}},"write_disposition":"skip","resource":"_dlt_loads","description":"Created by DLT. Tracks completed loads"},"things":{"columns":{"id":{"name":"id","nullable":false,"primary_key":true,"data_type":"bigint"},"name":{"name":"name","data_type":"text","nullable":true},"price":{"name":"price","data_type":"decimal","nullable":true},"ratio":{"name":"ratio","data_type":"double","nullable":true},"ok":{"name":"ok","data_type":"bool","nullable":true},"day":{"name":"day","data_type":"date","nullable":true},"at":{"name":"at","data_type":"timestamp","nullable":true},"tags":{"name":"tags","data_type":"json","nullable":true},"text":{"name":"text","data_type":"text","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"merge","name":"things","resource":"things","x-normalizer":{"seen-data":true}},"parts":{"columns":{"id":{"name":"id","nullable":false,"primary_key":true,"data_type":"text"},"thing":{"name":"thing","data_type":"bigint","nullable":true},"day":{"name":"day","nullable":false,"merge_key":true,"data_type":"bigint"},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"merge","name":"parts","resource":"parts","x-normalizer":{"seen-data":true}},"versions":{"columns":{"id":{"name":"id","nullable":false,"primary_key":true,"data_type":"bigint"},"n":{"name":"n","data_type":"bigint","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"append","name":"versions","resource":"versions","x-normalizer":{"seen-data":true}},"plain":{"columns":{"n":{"name":"n","data_type":"bigint","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"replace","name":"plain","resource":"plain","x-normalizer":{"seen-data":true}},"history":{"columns":{"_dlt_valid_from":{"name":"_dlt_valid_from","data_type":"timestamp","nullable":true,"x-valid-from":true},"_dlt_valid_to":{"name":"_dlt_valid_to","data_type":"timestamp","nullable":true,"x-valid-to":true,"x-active-record-timestamp":null},"n":{"name":"n","data_type":"bigint","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","nullable":false,"x-row-version":true,"unique":false,"row_key":false,"data_type":"text"}},"x-merge-strategy":"scd2","write_disposition":"merge","name":"history","resource":"history","x-normalizer":{"seen-data":true}},"ticks":{"columns":{"n":{"name":"n","incremental":true,"data_type":"bigint","nullable":true},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"append","name":"ticks","resource":"ticks","x-normalizer":{"seen-data":true}},"_dlt_pipeline_state":{"columns":{"version":{"name":"version","data_type":"bigint","nullable":false,"description":"Numeric version of the pipeline state"},"engine_version":{"name":"engine_version","data_type":"bigint","nullable":false,"description":"Version of the dlt state engine"},"pipeline_name":{"name":"pipeline_name","data_type":"text","nullable":false,"description":"Name of the pipeline this state belongs to"},"state":{"name":"state","data_type":"text","nullable":false,"description":"Compressed JSON representation of the pipeline state"},"created_at":{"name":"created_at","data_type":"timestamp","nullable":false,"description":"Timestamp when this state was created"},"version_hash":{"name":"version_hash","data_type":"text","nullable":true,"description":"Hash of the state content, used to detect changes"},"_dlt_load_id":{"name":"_dlt_load_id","data_type":"text","nullable":false,"precision":64,"description":"Load identifier linking this row to its load operation"},"_dlt_id":{"name":"_dlt_id","data_type":"text","nullable":false,"unique":true,"row_key":true}},"write_disposition":"append","file_format":"preferred","name":"_dlt_pipeline_state","resource":"_dlt_pipeline_state","x-normalizer":{"seen-data":true}}},"settings":{"detections":["iso_timestamp"],"default_hints":{"not_null":["_dlt_id","_dlt_root_id","_dlt_parent_id","_dlt_list_idx","_dlt_load_id"],"parent_key":["_dlt_parent_id"],"root_key":["_dlt_root_id"],"unique":["_dlt_id"],"row_key":["_dlt_id"]}},"normalizers":{"names":"direct","json":{"module":"dlt.common.normalizers.json.relational","config":{"max_nesting":0,"propagation":{"tables":{"things":{"_dlt_id":"_dlt_root_id"},"parts":{"_dlt_id":"_dlt_root_id"}}}}}},"previous_hashes":["ezfLSzhbUpoDhttjWVOG5z1miH0WijVb9GgUR2sl8yI=","9VwA+w5wBLxQBT7OZlFzfONnHln142IWYXPQ4HJTz9E="]}');
CREATE TABLE dlt_sinks_format (
	version INTEGER NOT NULL
);
INSERT INTO "dlt_sinks_format" VALUES(1);
CREATE TABLE dlt_sinks_intents (
	place INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	op TEXT NOT NULL, 
	stamp TEXT NOT NULL, 
	delivery_id TEXT NOT NULL, 
	key_values TEXT NOT NULL, 
	PRIMARY KEY (place, "key", number)
)
 WITHOUT ROWID

;
CREATE TABLE dlt_sinks_lanes (
	place INTEGER NOT NULL, 
	lane TEXT NOT NULL, 
	receipt TEXT NOT NULL, 
	resynced_load TEXT NOT NULL, 
	PRIMARY KEY (place, lane)
);
CREATE TABLE dlt_sinks_places (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	sink TEXT NOT NULL, 
	stream TEXT NOT NULL, 
	table_name TEXT NOT NULL, 
	address TEXT NOT NULL, 
	key_columns TEXT, 
	bookmark TEXT, 
	opened_at DOUBLE NOT NULL, 
	written_at DOUBLE, 
	used_at DOUBLE NOT NULL, 
	UNIQUE (sink, stream, table_name, address)
);
INSERT INTO "dlt_sinks_places" VALUES(1,'notion','story','things','51d826ba-9bba-8dcc-6642-a30ff835ddef/b4b2e9ad-3314-8505-1d03-538b155bf56c','["id"]',NULL,0.0,1.79868165318546986575e+09,1.79868165301458311083e+09);
INSERT INTO "dlt_sinks_places" VALUES(2,'notion','story','parts','70f9d519-00d7-86b3-81fa-fcfc48ad2a64/2efb0833-c517-8842-be47-ca5b37ab86e7','["id"]',NULL,0.0,1.79868165322674202922e+09,1.79868165302372527117e+09);
INSERT INTO "dlt_sinks_places" VALUES(3,'notion','story','versions','34a9011e-0552-8798-6813-e2eb057e3b71/ab2465aa-59f8-802c-4c52-61037571bc78','["id"]',NULL,0.0,1.79868165319656467433e+09,1.79868165303051900862e+09);
INSERT INTO "dlt_sinks_places" VALUES(4,'notion','story','plain','f77e838f-aac2-89b0-ca06-2f03997c3c75/9bd1d7bd-042e-8e14-8ea0-fe551a2930bd','[]',NULL,0.0,1.79868165320563459397e+09,1.79868165303788924216e+09);
INSERT INTO "dlt_sinks_places" VALUES(5,'notion','story','history','1c4c176a-dbf8-82d4-85fb-9ca61c45aa14/2fe46300-8931-8698-b732-3b31af50d6b2','[]',NULL,0.0,1.79868165321180391311e+09,1.79868165304733228682e+09);
INSERT INTO "dlt_sinks_places" VALUES(6,'notion','story','ticks','89f9fa66-17f5-86df-2c1b-abb305de4591/3ae5106b-81f6-8dc5-61ab-85a9746b81b5','[]',NULL,0.0,1.79868165322086858747e+09,1.7986816530547411442e+09);
CREATE TABLE dlt_sinks_quarantine (
	place INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	"row" TEXT, 
	key_values TEXT NOT NULL, 
	column_name TEXT, 
	reason TEXT NOT NULL, 
	attempt TEXT NOT NULL, 
	dropped BOOLEAN NOT NULL, 
	PRIMARY KEY (place, id)
);
CREATE TABLE dlt_sinks_records (
	place INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	stamp TEXT NOT NULL, 
	remote_id TEXT, 
	key_values TEXT NOT NULL, 
	PRIMARY KEY (place, "key", number)
)
 WITHOUT ROWID

;
INSERT INTO "dlt_sinks_records" VALUES(1,'k-c4ca4238_22e76cabb5eac9fa74fd8dda',0,'7c3ae8e7852929af9c3042aed7fb563b;seen=11ed3fb611a59c4f8170478a43a69a7c','00b25c42-5790-86b3-b425-5e2836f54472','{"id": 1}');
INSERT INTO "dlt_sinks_records" VALUES(2,'k-a7e86136_96086d658f8b6749607a3771',0,'ef86e36b33d82b2992f046e53863f6e1;seen=e30b1023231ad065dfb894fc22f2b854;scope=267aacb81b4c691e6d832172b5a33e64;links=thing:k-c4ca4238_22e76cabb5eac9fa74fd8dda@522bcd91','3655a0fc-714c-8503-9477-dd660c8c15f3','{"id": "a/b"}');
INSERT INTO "dlt_sinks_records" VALUES(3,'k-c4ca4238_22e76cabb5eac9fa74fd8dda',0,'0d00f5b8c8bf3638cdb1626ef8a162a6;row=7c0902630319c971bb6a55a19ad017a4;group=fff8e86d8575;seen=24fc181b98fc522e647db132720dd82c','ab3bb88f-1043-8e9a-3f73-67c14c880400','{"id": 1}');
INSERT INTO "dlt_sinks_records" VALUES(3,'k-c4ca4238_22e76cabb5eac9fa74fd8dda',1,'f0d7e3f278c4d748f689ff59599d386c;row=8892919228a881dffbb43d7421be287e;group=fff8e86d8575;seen=eb53f6f6989495b1298c502277cd827f','60a445e2-8f04-8609-4ff8-9c7e570f7153','{"id": 1}');
INSERT INTO "dlt_sinks_records" VALUES(4,'c-8c507128b18ed42e233a7f8562048fe7',0,'72a32e18312e2b724ca43da17b47a0a6','9a0ce34f-f7eb-85d6-e53f-86778c6dc30c','{}');
INSERT INTO "dlt_sinks_records" VALUES(4,'c-8c507128b18ed42e233a7f8562048fe7',1,'72a32e18312e2b724ca43da17b47a0a6','10a11dcf-dfc5-8dd2-e511-01e0efa763f9','{}');
INSERT INTO "dlt_sinks_records" VALUES(5,'c-8c507128b18ed42e233a7f8562048fe7',0,'e20b0481febbd77dfadea26e966919a4;since=2026-12-31T01:47:32.553161+00:00','dd6cfacf-1a72-866a-5cda-203037906e8c','{}');
INSERT INTO "dlt_sinks_records" VALUES(6,'c-8c507128b18ed42e233a7f8562048fe7',0,'f35955ce9225418e92854542718c709c;row=8c507128b18ed42e233a7f8562048fe7','3603daff-a5a4-89f6-c51a-12a2a4ad83fa','{}');
INSERT INTO "dlt_sinks_records" VALUES(6,'c-d70df2986b7a91c87b629a8047a92abe',0,'28991bcc48c113f935e83554ea1554a8;row=d70df2986b7a91c87b629a8047a92abe','b1185e15-9d04-83d6-2dee-bdb982df6921','{}');
CREATE TABLE dlt_sinks_shipments (
	id INTEGER NOT NULL, 
	place INTEGER NOT NULL, 
	lane TEXT NOT NULL, 
	arrived BOOLEAN NOT NULL, 
	receipt TEXT NOT NULL, 
	steps BLOB, 
	PRIMARY KEY (id)
);
CREATE TABLE dlt_sinks_versions (
	place INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	"row" TEXT NOT NULL, 
	PRIMARY KEY (place, "key")
);
CREATE TABLE dlt_sinks_watched (
	place INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	until DOUBLE NOT NULL, 
	PRIMARY KEY (place, "key")
);
CREATE TABLE dlt_sinks_writers (
	sink TEXT NOT NULL, 
	stream TEXT NOT NULL, 
	total INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	PRIMARY KEY (sink, stream, total, number)
);
INSERT INTO "dlt_sinks_writers" VALUES('notion','story',1,0);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('dlt_sinks_places',6);
COMMIT;
